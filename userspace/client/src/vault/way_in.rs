//! What a caller presents in order to open a vault.

use super::exchange::Ask;
use super::recovery::RecoveryCode;

/// A slot of a vault, with what opens it. Each of these brings the master key into RAM, which
/// [`Device::challenge`](crate::Device::challenge) does not.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum WayIn<'a> {
    /// The passphrase.
    Passphrase(&'a [u8]),
    /// The name of a slot, and its recovery code.
    Recovery(&'a str, &'a RecoveryCode),
    /// The name of a slot, and a way to ask its holder. The question is blinded, so the answer alone opens
    /// nothing.
    Holder(&'a str, Ask<'a>),
}
