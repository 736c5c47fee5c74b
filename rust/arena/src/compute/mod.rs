//! One operation, from the master key to the result. It allocates nothing, and keeps every secret
//! on the stack, which the caller wipes whole: that also covers the copies that moves leave.

mod curves;
mod master;
mod modulus;
mod row;
mod rsa;

use crate::job::{Job, Output, Posted};
use crypto_bigint::Limb;
use master::MasterKey;
use p256::NistP256;
use p384::NistP384;
use tinkey_core::curve::Curve;
use tinkey_core::rsa::MAX_MODULUS_LEN;
use tinkey_core::{Error, Request};
use zeroize::Zeroizing;

/// Room for the longest private part: five numbers, each half as long as the modulus.
type Private = [Limb; 5 * MAX_MODULUS_LEN / 2 / Limb::BYTES];

/// Performs `job` on the caller's own stack, and leaves secrets there. **This protects nothing.**
/// The CPU must have BMI2 and ADX.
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

/// Writes nothing to `output` but a result that has passed its checks.
pub(crate) fn run(
    job: &Posted,
    master_key: &[u8; 32],
    output: &mut Output,
) -> Result<usize, Error> {
    let (master, mut room) = (MasterKey(master_key), [Limb::ZERO; _]);
    match job.request()? {
        Request::RsaPrivate { key, input, .. } => {
            rsa::private(&key.public, master.unwrap(&key, &mut room)?, input, output)
        }
        Request::Ecdsa { key, curve, digest, .. } => {
            let private = master.unwrap(&key, &mut room)?;
            let draw = master.draw_for_nonce(&job.fresh, job.count);
            match curve {
                Curve::P256 => curves::ecdsa::<NistP256>(curve, private, draw, digest, output),
                _ => curves::ecdsa::<NistP384>(curve, private, draw, digest, output),
            }
        }
        Request::Eddsa { key, public, message, .. } => {
            Ok(curves::ed25519(master.unwrap(&key, &mut room)?, &public, message, output))
        }
        Request::Derive { key, peer, .. } => {
            let private = master.unwrap(&key, &mut room)?;
            match peer.curve() {
                Curve::P256 => curves::ecdh::<NistP256>(private, &peer, output),
                Curve::P384 => curves::ecdh::<NistP384>(private, &peer, output),
                Curve::X25519 => curves::x25519(private, &peer, output),
                _ => Err(Error::ArenaCurve),
            }
        }
        _ => Err(Error::ArenaNewKey),
    }
}

/// The bytes of a number, from the lowest.
fn little_endian(number: &[Limb]) -> impl Iterator<Item = u8> + '_ {
    number.iter().flat_map(|limb| limb.0.to_le_bytes())
}

/// Fills `to` with as many bytes as it has room for.
fn fill<'a>(to: impl Iterator<Item = &'a mut u8>, from: impl Iterator<Item = u8>) {
    to.zip(from).for_each(|(to, from)| *to = from);
}

/// Reads little-endian bytes.
fn read_limbs(number: &mut [Limb], bytes: &[u8]) {
    let words = bytes.as_chunks().0.iter().map(|&word| Limb(u64::from_le_bytes(word)));
    number.iter_mut().zip(words).for_each(|(to, from)| *to = from);
}
