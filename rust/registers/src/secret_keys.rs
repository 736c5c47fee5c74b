//! Imports and generates secret keys, and works out their identifiers.

use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::place::Sealed;
use crate::sha512;
use crate::step::Purpose;
use crate::workspace::TILE_BYTES;
use crate::wrap::{Destination, MAX_PUBLIC_BYTES};
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::secret::{private_len, Description, Identifier, Secret, IDENTIFIER_LABEL};
use tinkey_core::Error;

/// The tiles of the longest secret key.
pub(crate) const KEY_TILES: usize = private_len(*Secret::Hmac.lengths().end()) / TILE_BYTES;

pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 4,
    number_tiles: 1,
    key_tiles: KEY_TILES,
    public_bytes: MAX_PUBLIC_BYTES,
    ..Needs::NOTHING
});

/// Wraps a plaintext key. If a public part is `claimed` for it, that must be the right one.
pub(crate) fn import(
    machine: &Machine<'_>,
    (secret, key): (Secret, &[u8]),
    claimed: Option<Description<'_>>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    let private = machine.import_padded(key, private_len(key.len()))?;
    wrap_and_try(machine, (secret, key.len()), private, claimed, to)
}

/// Makes a key of `len` bytes, and wraps it.
pub(crate) fn generate(
    machine: &Machine<'_>,
    (secret, len): (Secret, usize),
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    secret.lengths().contains(&len).then_some(()).ok_or(Error::Unsupported)?;
    let mut private = machine.private_part(private_len(len))?;
    for index in 0..private.tiles() {
        let draw = &machine.draw(Purpose::Generate, 1);
        machine.truncate_to(private.piece_out(index, 1), draw, len - index * TILE_BYTES);
    }
    wrap_and_try(machine, (secret, len), private, None, to)
}

/// Wraps a private part, and makes sure that the wrapped key gives the same identifier.
fn wrap_and_try(
    machine: &Machine<'_>,
    (secret, len): (Secret, usize),
    private: Sealed<'_>,
    claimed: Option<Description<'_>>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    let identify = |private: &Sealed<'_>| {
        let (parts, mut identifier) =
            ([IDENTIFIER_LABEL, &secret.identifier_suffix(len)], Identifier::default());
        let digest = sha512::digest(machine, private, private_len(len), &parts);
        // declassify: the identifier.
        machine.declassify_string(&machine.truncate(&digest, identifier.len()), &mut identifier)?;
        Ok(Description::encode(len, &identifier))
    };
    let public = identify(&private)?;
    let description = Description::parse(secret, &public)?;
    if claimed.is_some_and(|claimed| claimed != description) {
        return Err(Error::InconsistentKey);
    }
    let wrapped = machine.wrap(private, &Public::Secret(description), to)?;
    let again = identify(&machine.unwrap(&WrappedKey::parse(wrapped)?)?)?;
    (again == public).then_some(wrapped.len()).ok_or(Error::Fault)
}
