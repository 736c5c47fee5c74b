//! The secrets of the blinded unlock and of healing. They are recovered from a dump with the debug
//! registers, which a reader of RAM does not have.

use crate::secrets::{subkey, WRAP};
use crate::{Frozen, Secrets};
use aes_gcm_siv::aead::{Aead, Payload};
use aes_gcm_siv::{Aes256GcmSiv, KeyInit};
use memchr::memmem::find_iter;
use openssl::bn::{BigNum, BigNumContext};
use tinkey_abi::{Point, Slot};
use tinkey_core::curve::Curve;
use tinkey_core::key::Algorithm;
use tinkey_oracle::master::vault_of;
use tinkey_oracle::slot::{lift, multiply, wrapping_key};

/// A CPU holds this for a moment before it draws its temporary master key.
const PUBLIC_KEY: &[u8; 32] = include_bytes!("../../../rust/module/vector/master-key.bin");
/// The header and the point of a wrapped scalar, and then all of it.
const ASSOCIATED_LEN: usize = 38 + 65;
const WRAPPED_LEN: usize = ASSOCIATED_LEN + 64 + 16;

/// What one dump shows of an exchange.
pub struct Exchange {
    /// All that must not be in any dump.
    pub secrets: Secrets,
    /// Whether those did open a slot of the vault, which shows that they are the right ones.
    pub has_opened: bool,
}

impl Exchange {
    /// `dump` is that of `frozen`.
    pub fn read(frozen: &Frozen<'_>, dump: &[u8], master_key: &[u8; 32]) -> Self {
        let words = frozen.cpus.iter().map(|cpu| cpu.debug_registers().map(u64::to_le_bytes));
        let is_secret =
            |word: &[u8; 8]| *word != [0; 8] && !PUBLIC_KEY.chunks(8).any(|own| own == word);
        let mut keys: Vec<[u8; 32]> = words
            .filter(|words| words.iter().all(is_secret))
            .map(|words| words.as_flattened().try_into().unwrap())
            .collect();
        let secrets = keys.iter().map(|key| Secrets::aes("temporary master key", key)).sum();
        let mut this = Self { secrets, has_opened: false };
        keys.push(*master_key);

        let (vault, scalars) = (vault_of(master_key), scalars(dump, &keys));
        for (scalar, _) in &scalars {
            this.add("scalar", &scalar.to_vec());
            this.add("scalar's reciprocal", &reciprocal(scalar).to_vec());
            // In a healing, each CPU's scalar meets the other's point, and the slot has either.
            for (_, point) in scalars.iter().filter(|(other, _)| other != scalar) {
                let slots =
                    scalars.iter().map(|&(_, point)| Slot { vault, point, ciphertext: [0; 32] });
                slots.for_each(|slot| this.add_slot(&multiply(scalar, &point.x).x, &slot));
            }
            for (slot, x) in slots(dump, vault) {
                let shared = multiply(scalar, &x).x;
                let key = wrapping_key(&shared, &slot);
                if (0..32).all(|at| key[at] ^ slot.ciphertext[at] == master_key[at]) {
                    this.add_slot(&shared, &slot);
                    this.has_opened = true;
                }
            }
        }
        this
    }

    fn add(&mut self, name: &str, bytes: &[u8]) {
        self.secrets = std::mem::take(&mut self.secrets) + Secrets::of(name, bytes);
    }

    fn add_slot(&mut self, shared: &[u8; 32], slot: &Slot) {
        self.add("shared secret", shared);
        self.add("slot's wrapping key", &wrapping_key(shared, slot));
    }
}

fn field(bytes: &[u8], offset: usize) -> [u8; 32] {
    *bytes[offset..].first_chunk().unwrap()
}

/// Each scalar that is wrapped under one of `keys`, with the point that it is wrapped with.
fn scalars(dump: &[u8], keys: &[[u8; 32]]) -> Vec<(BigNum, Point)> {
    let header = [&b"tinkey\x01"[..], &[Algorithm::P256 as u8], &[0; 16]].concat();
    let open = |wrapped: &[u8], key| {
        let (aad, msg) = wrapped.split_at(ASSOCIATED_LEN);
        let cipher = Aes256GcmSiv::new(&subkey(key, WRAP, &[0; 15]).into());
        let mut scalar =
            cipher.decrypt(aad[24..36].try_into().unwrap(), Payload { msg, aad }).ok()?;
        scalar.reverse();
        Some((BigNum::from_slice(&scalar).unwrap(), Point { x: field(aad, 39), y: field(aad, 71) }))
    };
    let mut all: Vec<_> =
        find_iter(dump, &header).filter_map(|at| dump.get(at..at + WRAPPED_LEN)).collect();
    all.sort();
    all.dedup();
    all.iter().filter_map(|wrapped| keys.iter().find_map(|key| open(wrapped, key))).collect()
}

/// Each slot of `vault` as the ABI lays it out, with an x that could open it: its own, or that of the
/// point which follows it in an answer.
fn slots(dump: &[u8], vault: [u8; 16]) -> Vec<(Slot, [u8; 32])> {
    let found = find_iter(dump, &vault).filter_map(|at| dump.get(at + 16..at + 144));
    let candidates = found.flat_map(|bytes| {
        let point = Point { x: field(bytes, 0), y: field(bytes, 32) };
        let slot = Slot { vault, point, ciphertext: field(bytes, 64) };
        [point.x, field(bytes, 96)].map(|x| (slot, x))
    });
    candidates.filter(|(_, x)| lift(x).is_some()).collect()
}

fn reciprocal(scalar: &BigNum) -> BigNum {
    let (order, mut result) = (Curve::P256.parameters().order, BigNum::new().unwrap());
    let order = BigNum::from_slice(order).unwrap();
    result.mod_inverse(scalar, &order, &mut BigNumContext::new().unwrap()).unwrap();
    result
}
