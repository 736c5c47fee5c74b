//! What the vault keeps of a TPM's key.
//!
//! | bytes | field |
//! |---|---|
//! | 1 | the format, 1 |
//! | 1 | 1 if the key has a PIN, or else 0 |
//! | 4 | the PCRs, as a little-endian mask |
//! | 34 | the name of the parent key, which is the hash of its public part |
//! | 32 | the digest of the key's policy |
//! | 65 | the public key, uncompressed |
//! | 1 to 1024 | the private key, as the TPM encrypted it under the parent |
//!
//! The TPM's own structure for the public part is rebuilt from these, and so is never parsed.

use crate::error::Error;
use crate::pcrs::Pcrs;

const FORMAT: u8 = 1;
const MAX_PRIVATE_LEN: usize = 1024;

#[derive(Clone, Debug)]
pub struct Stored {
    pub has_pin: bool,
    pub pcrs: Pcrs,
    pub parent: [u8; 34],
    pub policy: [u8; 32],
    pub point: [u8; 65],
    pub private: Vec<u8>,
}

impl Stored {
    pub fn to_bytes(&self) -> Vec<u8> {
        let (head, mask) = ([FORMAT, self.has_pin.into()], self.pcrs.mask().to_le_bytes());
        [&head[..], &mask, &self.parent, &self.policy, &self.point, &self.private].concat()
    }

    pub fn parse(mut bytes: &[u8]) -> Result<Self, Error> {
        let rest = &mut bytes;
        let has_pin = match take(rest)? {
            [FORMAT, flag @ (0 | 1)] => flag == 1,
            [0 | FORMAT, _] => return Err(Error::Damaged),
            [format, _] => return Err(Error::Version(format)),
        };
        let pcrs = Pcrs::from_mask(u32::from_le_bytes(take(rest)?)).ok_or(Error::Damaged)?;
        let (parent, policy, point) = (take(rest)?, take(rest)?, take::<65>(rest)?);
        if point[0] != 4 || !(1..=MAX_PRIVATE_LEN).contains(&rest.len()) {
            return Err(Error::Damaged);
        }
        Ok(Self { has_pin, pcrs, parent, policy, point, private: rest.to_vec() })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Error> {
    let (field, rest) = bytes.split_first_chunk().ok_or(Error::Damaged)?;
    *bytes = rest;
    Ok(*field)
}
