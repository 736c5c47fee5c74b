//! Wraps keys whose public part need not belong to their private part.

use fastrand::Rng;
use tinkey_abi::MAX_KEY;
use tinkey_core::key::{Draft, Public};
use tinkey_core::MasterKey;
use tinkey_oracle::master;

pub const MASTER_KEY: MasterKey = *b"the master key of a timing test.";

/// Each call takes a new nonce, so the ciphertext and the tag are random even for a fixed key.
pub fn wrap(public: &Public<'_>, private: &[u8], rng: &mut Rng) -> Vec<u8> {
    let (mut blank, nonce) = ([0; MAX_KEY], std::array::from_fn(|_| rng.u8(..)));
    let draft = Draft::new(&mut blank, &master::vault_of(&MASTER_KEY), nonce, public, None);
    let len = draft.expect("a key fits").wrapped_len();
    master::forge(&MASTER_KEY, &blank[..len], private)
}
