//! One operation, from the master key to the result.
//!
//! It allocates nothing, and keeps every secret on the stack. The caller wipes the whole stack
//! afterwards, which also removes the copies that the compiler leaves when it moves a value.

mod bytes;
mod curve25519;
mod master;
mod modulus;
mod row;
mod rsa;
mod sha512;
mod weierstrass;

use crate::job::{Job, Output, Posted};
use crypto_bigint::Limb;
use master::MasterKey;
use row::Adx;
use tinkey_core::descriptor::Shape;
use tinkey_core::{for_every_curve, Error, Request};
use zeroize::Zeroizing;

for_every_curve!(|curve| {
    let has_code = match curve.shape() {
        Shape::Weierstrass(_) | Shape::Edwards25519 | Shape::Montgomery25519 => true,
        Shape::Koblitz163 => false,
    };
    assert!(
        has_code || !curve.descriptor().in_arena,
        "the arena has no code for a curve it offers"
    );
});

/// Performs `job` on the caller's own stack, and leaves secrets there. **This protects nothing.**
///
/// On a CPU without BMI2 and ADX, an RSA job fails with [`Error::Unsupported`].
#[inline(never)]
pub fn run_unprotected(
    job: &Job<'_>,
    master_key: &[u8; 32],
    output: &mut [u8],
) -> Result<usize, Error> {
    let (mut posted, mut result) = (Posted::EMPTY, Zeroizing::new([0; size_of::<Output>()]));
    posted.set(job)?;
    let len = run(&posted, master_key, &mut result)?;
    output.get_mut(..len).ok_or(Error::OutputTooSmall)?.copy_from_slice(&result[..len]);
    Ok(len)
}

/// Performs `job`. It writes nothing to `output` but a result that has passed its checks.
pub(crate) fn run(
    job: &Posted,
    master_key: &[u8; 32],
    output: &mut Output,
) -> Result<usize, Error> {
    let (master, mut room) = (MasterKey(master_key), [Limb::ZERO; _]);
    match job.request()? {
        Request::RsaPrivate { key, input, .. } => {
            let adx = Adx::detect().ok_or(Error::Unsupported)?;
            rsa::private(adx, &key.public, master.unwrap(&key, &mut room)?, input, output)
        }
        Request::Ecdsa { key, curve, digest, .. } => {
            let private = master.unwrap(&key, &mut room)?;
            let draw = master.draw_for_nonce(&job.fresh, job.count);
            weierstrass::ecdsa(curve, private, draw, digest, output)
        }
        Request::Eddsa { key, public, message, .. } => {
            Ok(curve25519::ed25519(master.unwrap(&key, &mut room)?, &public, message, output))
        }
        Request::Derive { key, peer, .. } => {
            let private = master.unwrap(&key, &mut room)?;
            match peer.curve().shape() {
                Shape::Weierstrass(_) => weierstrass::ecdh(private, &peer, output),
                Shape::Montgomery25519 => curve25519::x25519(private, &peer, output),
                Shape::Koblitz163 | Shape::Edwards25519 => Err(Error::ArenaCurve),
            }
        }
        Request::Symmetric { .. } | Request::MlDsa { .. } | Request::Decapsulate { .. } => {
            Err(Error::ArenaCurve)
        }
        Request::Import { .. }
        | Request::ImportOnCurve { .. }
        | Request::GenerateRsa { .. }
        | Request::GenerateOnCurve { .. }
        | Request::ImportSecret { .. }
        | Request::GenerateSecret { .. }
        | Request::ImportLattice { .. }
        | Request::GenerateLattice { .. }
        | Request::Restrict { .. }
        | Request::Check { .. }
        | Request::Rewrap { .. } => Err(Error::ArenaNewKey),
    }
}
