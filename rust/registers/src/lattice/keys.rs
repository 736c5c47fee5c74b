//! Imports and generates keys of ML-DSA and ML-KEM.

use super::dsa_key::{self, USUAL_TILES};
use super::kem;
use super::lists::{for_lattice, Lists};
use super::matrix::Kept;
use super::shake::HASH_TILES;
use crate::layout::{Layout, Needs};
use crate::place::Sealed;
use crate::step::{shape_of, Purpose, POLYNOMIAL, STREAMS};
use crate::wrap::{Destination, LATTICE_PUBLIC_BYTES};
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::lattice::{Lattice, PublicKey, Scheme, MAX_PUBLIC_LEN, PRIVATE_LEN};
use tinkey_core::Error;

pub(crate) fn layout(lattice: Lattice) -> &'static Layout {
    const fn make(lattice: Lattice) -> Layout {
        let (rows, _) = shape_of(lattice);
        Layout::new(Needs {
            numbers: 5,
            number_tiles: HASH_TILES,
            key_tiles: 1,
            table_tiles: STREAMS * USUAL_TILES,
            public_bytes: LATTICE_PUBLIC_BYTES,
            lists: 5,
            list_tiles: rows * POLYNOMIAL,
            kept_bytes: Kept::len(lattice, rows),
            ..Needs::NOTHING
        })
    }
    for_lattice!(lattice, make)
}

/// Wraps a plaintext seed. If a public key is `claimed` for it, that must be the right one.
pub(crate) fn import(
    lists: Lists<'_, '_>,
    seed: &[u8],
    claimed: Option<PublicKey<'_>>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    wrap_and_try(lists, lists.machine.import_padded(seed, PRIVATE_LEN)?, claimed, to)
}

/// Makes a key, and wraps it.
pub(crate) fn generate(lists: Lists<'_, '_>, to: Destination<'_, '_>) -> Result<usize, Error> {
    let Lists { machine, lattice } = lists;
    let mut private = machine.private_part(PRIVATE_LEN)?;
    machine.truncate_to(private.out(), &machine.draw(Purpose::Generate, 1), lattice.seed_len());
    wrap_and_try(lists, private, None, to)
}

/// Wraps a private part, and makes sure that the wrapped key gives the same public key.
// Its buffer should take room on the kernel's stack only while a key is made.
#[inline(never)]
fn wrap_and_try(
    lists: Lists<'_, '_>,
    private: Sealed<'_>,
    claimed: Option<PublicKey<'_>>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    let (Lists { machine, lattice }, mut buffer) = (lists, [0; MAX_PUBLIC_LEN]);
    let buffer = buffer.get_mut(..lattice.public_len()).ok_or(Error::Fault)?;
    let derive = |private: &Sealed<'_>, output: &mut [u8]| match lattice.scheme() {
        Scheme::Dsa(dsa) => dsa_key::public_key(lists, dsa, private, output),
        Scheme::Kem(kem) => kem::public_key(lists, kem, private, output),
    };
    derive(&private, buffer)?;
    let public = PublicKey::parse(lattice, buffer)?;
    if claimed.is_some_and(|claimed| claimed != public) {
        return Err(Error::InconsistentKey);
    }
    let wrapped = machine.wrap(private, &Public::Lattice(public), to)?;
    let key = WrappedKey::parse(wrapped)?;
    derive(&machine.unwrap(&key)?, buffer)?;
    (key.public.encoding().1 == buffer).then_some(wrapped.len()).ok_or(Error::Fault)
}
