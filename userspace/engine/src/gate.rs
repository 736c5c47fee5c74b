//! Applies a key's policy to this process, as the module would to its caller.

use arc_swap::ArcSwap;
use blake2::digest::consts::U16;
use blake2::Blake2s;
use rustix::process::{getegid, geteuid, getgroups};
use sha2::Digest;
use std::collections::HashSet;
use std::time::UNIX_EPOCH;
use tinkey_core::gate::Gate;
use tinkey_core::key::{Fingerprint, Public};
use tinkey_core::padding::{self, Hash, MAX_DIGEST_LEN};
use tinkey_core::policy::Origin;

/// The name of a key in the list of revoked keys and in audit records.
pub fn fingerprint(key: &Public<'_>) -> Fingerprint {
    let (algorithm, number) = key.identity();
    Blake2s::<U16>::new().chain_update([algorithm]).chain_update(number).finalize().into()
}

/// The engine's gate.
#[derive(Default)]
pub struct ProcessGate {
    /// It has no lock, because a child of `fork` could inherit one that is taken.
    revoked: ArcSwap<HashSet<u128>>,
}

impl ProcessGate {
    pub(crate) fn revoke(&self, keys: impl IntoIterator<Item = Fingerprint>) {
        let more = keys.into_iter().map(u128::from_be_bytes).collect();
        self.revoked.rcu(|old| &**old | &more);
    }
}

impl Gate for ProcessGate {
    const GENERATED: Origin = Origin::GeneratedUnprotected;
    const DIGEST: padding::Digest = |hash, parts| match hash {
        Hash::Sha1 => digest::<sha1::Sha1>(parts),
        Hash::Sha224 => digest::<sha2::Sha224>(parts),
        Hash::Sha256 => digest::<sha2::Sha256>(parts),
        Hash::Sha384 => digest::<sha2::Sha384>(parts),
        Hash::Sha512 => digest::<sha2::Sha512>(parts),
        Hash::Sha512_224 => digest::<sha2::Sha512_224>(parts),
        Hash::Sha512_256 => digest::<sha2::Sha512_256>(parts),
    };

    fn now(&self) -> u64 {
        UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
    }

    fn is_administrator(&self) -> bool {
        geteuid().is_root()
    }

    fn is_user(&self, id: u32) -> bool {
        geteuid().as_raw() == id
    }

    fn is_in_group(&self, id: u32) -> bool {
        getgroups().unwrap_or_default().into_iter().chain([getegid()]).any(|gid| gid.as_raw() == id)
    }

    fn is_revoked(&self, key: &Public<'_>) -> bool {
        let revoked = self.revoked.load();
        !revoked.is_empty() && revoked.contains(&u128::from_be_bytes(fingerprint(key)))
    }
}

fn digest<D: Digest>([first, second]: [&[u8]; 2]) -> [u8; MAX_DIGEST_LEN] {
    let (digest, mut room) =
        (D::new().chain_update(first).chain_update(second).finalize(), [0; MAX_DIGEST_LEN]);
    room[..digest.len()].copy_from_slice(&digest);
    room
}
