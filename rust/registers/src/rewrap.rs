//! Wraps a key anew: under another master key, or with another policy.

use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::step::MAX_KEY_TILES;
use crate::wrap::{Destination, Under, LATTICE_PUBLIC_BYTES};
use tinkey_core::key::WrappedKey;
use tinkey_core::{Error, MasterKey, VaultId};

pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    key_tiles: MAX_KEY_TILES,
    public_bytes: LATTICE_PUBLIC_BYTES,
    ..Needs::NOTHING
});

/// Wraps `key` anew into `output`, under `new`.
///
/// The key is opened with `current`, never with the host's master key. So a caller gains nothing
/// here that it could not compute itself.
pub(crate) fn rewrap(
    machine: &Machine<'_>,
    key: &WrappedKey<'_>,
    current: &MasterKey,
    (new, new_vault): (&MasterKey, &VaultId),
    output: &mut [u8],
) -> Result<usize, Error> {
    let vault = machine.queue().host.vault();
    if !machine.yields(current, &vault)? {
        return Err(Error::WrongMasterKey);
    }
    machine.check_vault(key)?;
    let to = Destination { output, terms: key.terms };
    let len = wrap_anew(machine, key, Under::Given(current), (Under::Given(new), new_vault), to)?;
    // This comes last, so that it also finds a new master key that was damaged on the way.
    machine.yields(new, new_vault)?.then_some(len).ok_or(Error::Malformed)
}

/// Wraps `key` anew for the host's vault. The gate has seen to it that the new terms are no wider.
pub(crate) fn restrict(
    machine: &Machine<'_>,
    key: &WrappedKey<'_>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    machine.check_vault(key)?;
    wrap_anew(machine, key, Under::Host, (Under::Host, key.vault), to)
}

fn wrap_anew(
    machine: &Machine<'_>,
    key: &WrappedKey<'_>,
    old: Under<'_>,
    (new, vault): (Under<'_>, &VaultId),
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    let wrapped = machine.wrap_for((new, vault), machine.decrypt(old, key)?, &key.public, to)?;

    // The result will replace the only copy of a key, and sealing does not notice a changed bit.
    // So go all the way back, which must give the old tag again.
    let private = machine.decrypt(new, &WrappedKey::parse(wrapped)?).map_err(|error| {
        if error == Error::DamagedKey {
            Error::Fault
        } else {
            error
        }
    })?;
    machine.wraps_to(old, &private, key)?.then_some(wrapped.len()).ok_or(Error::Fault)
}
