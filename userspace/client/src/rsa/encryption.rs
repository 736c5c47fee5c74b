//! The paddings of ciphertexts: EME-OAEP and EME-PKCS1-v1_5 (RFC 8017, section 7).
//!
//! No branch and no address depends on the block until its one verdict is in.

use super::{mask, Public};
use crate::{random, Error, Oaep, Padding, Result};
use subtle::{Choice, ConditionallySelectable, ConstantTimeEq, ConstantTimeGreater, CtOption};
use zeroize::Zeroizing;

/// Pads `message`, and raises it to the public exponent.
pub(crate) fn encrypt(key: &Public, padding: &Padding, message: &[u8]) -> Result<Vec<u8>> {
    let overhead = match padding {
        Padding::Oaep(oaep) => 2 * oaep.hash.len() + 2,
        Padding::Pkcs1v15 => 11,
        Padding::None => 0,
    };
    let limit = key.len().checked_sub(overhead);
    Error::check_limit(
        "message",
        message,
        limit.ok_or(Error::Unsupported("the key is too small for this padding".into()))?,
    )?;
    let (mut block, start) = (Zeroizing::new(vec![0; key.len()]), key.len() - message.len());
    block[start..].copy_from_slice(message);
    match padding {
        Padding::Oaep(Oaep { hash, mask_hash, label }) => {
            block[start - 1] = 1;
            let (seed, data) = block[1..].split_at_mut(hash.len());
            data[..hash.len()].copy_from_slice(&hash.digest(&[label]));
            random::fill(seed)?;
            mask(*mask_hash, seed, data);
            mask(*mask_hash, data, seed);
        }
        Padding::Pkcs1v15 => {
            block[1] = 2;
            let filler = &mut block[2..start - 1];
            random::fill(filler)?;
            while let Some(zero) = filler.iter_mut().find(|byte| **byte == 0) {
                random::fill(std::slice::from_mut(zero))?;
            }
        }
        Padding::None => {}
    }
    key.raise(&block).ok_or(Error::InputOutOfRange)
}

/// The message in a decrypted block, which has the modulus's length.
pub fn decode<'a>(padding: &Padding, block: &'a mut [u8]) -> Result<&'a [u8]> {
    // declassify: whether the padding is valid and, only if so, the length of the message.
    let message_len = check(padding, block)?.into_option().ok_or(Error::Decryption)?;
    Ok(&block[block.len() - message_len as usize..])
}

/// The length of the message, if the padding is valid. Both are still secret.
// One copy of the machine code serves decryption and the timing test.
#[inline(never)]
pub fn check(padding: &Padding, block: &mut [u8]) -> Result<CtOption<u32>> {
    match padding {
        Padding::Oaep(oaep) if block.len() < 2 * oaep.hash.len() + 2 => {
            Err(Error::Unsupported(format!("the key is too small for OAEP with {}", oaep.hash)))
        }
        Padding::Oaep(oaep) => Ok(decode_oaep(oaep, block)),
        Padding::Pkcs1v15 => Ok(decode_pkcs1v15(block)),
        Padding::None => Ok(CtOption::new(block.len() as u32, Choice::from(1))),
    }
}

/// `00 | seed | hash of the label | zeros | 01 | message`, masked.
fn decode_oaep(Oaep { hash, mask_hash, label }: &Oaep, block: &mut [u8]) -> CtOption<u32> {
    let starts_right = block[0].ct_eq(&0);
    let (seed, data) = block[1..].split_at_mut(hash.len());
    mask(*mask_hash, data, seed);
    mask(*mask_hash, seed, data);
    let (label_hash, rest) = data.split_at(hash.len());
    let label_right = label_hash.ct_eq(&hash.digest(&[label]));
    let separator = scan(rest, |byte| byte.ct_ne(&0));
    CtOption::new(separator.bytes_after, starts_right & label_right & separator.byte.ct_eq(&1))
}

/// `00 | 02 | eight or more bytes that are not zero | 00 | message`.
fn decode_pkcs1v15(block: &[u8]) -> CtOption<u32> {
    let (start, rest) = block.split_at(2);
    let separator = scan(rest, |byte| byte.ct_eq(&0));
    let enough_filler = (rest.len() as u32 - 8).ct_gt(&separator.bytes_after);
    CtOption::new(separator.bytes_after, start.ct_eq(&[0, 2]) & separator.found & enough_filler)
}

/// The first byte that [`scan`] looked for, or zeros.
struct Separator {
    found: Choice,
    byte: u8,
    bytes_after: u32,
}

fn scan(bytes: &[u8], wanted: impl Fn(&u8) -> Choice) -> Separator {
    let mut separator = Separator { found: Choice::from(0), byte: 0, bytes_after: 0 };
    for (byte, bytes_after) in bytes.iter().zip((0..bytes.len() as u32).rev()) {
        let first = wanted(byte) & !separator.found;
        separator.byte.conditional_assign(byte, first);
        separator.bytes_after.conditional_assign(&bytes_after, first);
        separator.found |= first;
    }
    separator
}
