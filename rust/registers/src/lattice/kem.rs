//! ML-KEM: the public key of a seed, and decapsulation (algorithms 16 and 18 of FIPS 203).

use super::fields;
use super::lists::{for_lattice, part, Lists, LIFTED_LEN};
use super::matrix::{Kept, Order};
use super::shake::{hash, Function, Streams, HASH_TILES, SEED_LEN};
use crate::keccak::{Sponge, SHA3};
use crate::layout::{Layout, Needs};
use crate::parity::Watched;
use crate::place::{Bytes, Far, Sealed};
use crate::step::{typed, Formula, Packing, Ring, COEFFICIENTS, POLYNOMIAL, RATE, STREAMS};
use crate::strings::room;
use tinkey_core::key::WrappedKey;
use tinkey_core::lattice::{Kem, Lattice, RHO_LEN, SHARED_SECRET_LEN};
use tinkey_core::Error;

/// The bits of a coefficient in the public key.
const PUBLIC_BITS: usize = 12;
/// Where z lies in the private part, and σ and r in their hashes.
const SECOND: usize = SEED_LEN;

pub(crate) fn layout(lattice: Lattice) -> &'static Layout {
    const fn make(lattice: Lattice) -> Layout {
        let Some(kem) = lattice.kem() else { return Layout::EMPTY };
        Layout::new(Needs {
            numbers: 8,
            number_tiles: HASH_TILES,
            key_tiles: 1,
            table_tiles: STREAMS * Packing::Noise.tiles(),
            // The key, the ciphertext in two forms, and some short strings.
            public_bytes: lattice.public_len()
                + (kem.rank + 1) * LIFTED_LEN
                + kem.ciphertext_len()
                + 1792,
            lists: 5,
            list_tiles: (kem.rank + 1) * POLYNOMIAL,
            // The public key's vector is one more row of the matrix.
            kept_bytes: Kept::len(lattice, kem.rank + 1),
            keeps_parity: true,
            ..Needs::NOTHING
        })
    }
    for_lattice!(lattice, make)
}

/// ρ and σ.
fn seeds<'m>(lists: Lists<'m, '_>, kem: &Kem, private: &Sealed<'_>) -> Sealed<'m> {
    hash(lists.machine, Function::Sha3_512, (private, 0), &[&[kem.rank as u8]])
}

/// Writes the public key of `private`.
pub(super) fn public_key(
    lists: Lists<'_, '_>,
    kem: &Kem,
    private: &Sealed<'_>,
    output: &mut [u8],
) -> Result<(), Error> {
    let (machine, seeds) = (lists.machine, &seeds(lists, kem, private));
    let (vector, rho) = output.split_last_chunk_mut::<RHO_LEN>().ok_or(Error::Fault)?;
    // declassify: ρ, which is part of the public key.
    machine.declassify_string(&machine.truncate(&seeds.piece(0, 1), RHO_LEN), rho)?;
    let matrix = &Kept::new(lists, (kem.rank, Order::AsItIs), rho)?.matrix;
    let mut noise = Streams::of_kem(machine, (seeds, SECOND));
    let s = lists.transform(&noise.sample(lists, Packing::Noise, kem.rank));
    let product = lists.matrix_product(matrix, kem.rank, &s);
    let t = lists.map(Formula::Sum, &[&product, &noise.sample(lists, Packing::Noise, kem.rank)]);
    // declassify: the NTT of t, which is the rest of it.
    lists.declassify_packed(
        &lists.map(Formula::Reduced, &[&lists.transform(&t)]),
        matrix,
        PUBLIC_BITS,
        vector,
    )
}

/// Writes the shared secret of `ciphertext`, or that of the implicit rejection. Which of the two it is
/// stays sealed.
pub(crate) fn decapsulate(
    lists: Lists<'_, '_>,
    key: &WrappedKey<'_>,
    ciphertext: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let (machine, kem) = (lists.machine, lists.lattice.kem().ok_or(Error::WrongKeyType)?);
    let public = key.public.lattice()?.as_bytes();
    let request = [public, ciphertext].map(Watched::new);
    let private = &machine.unwrap(key)?;
    let output = room(output, SHARED_SECRET_LEN)?;
    let (vector, rho) = public.split_last_chunk::<RHO_LEN>().ok_or(Error::Malformed)?;
    let matrix = &Kept::new(lists, (kem.rank, Order::Transposed), rho)?.matrix;
    let mut last_row = matrix.again();
    last_row.take(kem.rank * kem.rank * Ring::Kem.entry_len());
    let last_row = &last_row.take(kem.rank * Ring::Kem.entry_len());
    machine.queue().fill(last_row, |numbers| fields::unpack(vector, PUBLIC_BITS, numbers));

    let (u, v) = ciphertext
        .split_at_checked(kem.rank * COEFFICIENTS / 8 * kem.du)
        .ok_or(Error::Malformed)?;
    let compressed = &lists.lift(kem.rank + 1, |numbers| {
        let (first, last) = numbers.split_at_mut_checked(kem.rank * LIFTED_LEN).unwrap_or_default();
        fields::unpack(u, kem.du, first);
        fields::unpack(v, kem.dv, last);
    });
    let message = &decrypt(lists, kem, private, compressed);
    let public_hash = &Sponge::<RATE>::new(public, SHA3).squeeze()[..SEED_LEN];
    let keys = &hash(machine, Function::Sha3_512, (message, 0), &[public_hash]);
    let is_rejected = &differs(lists, kem, (matrix, message, keys), compressed);
    let rejection = &hash(machine, Function::Shake256, (private, SECOND), &[ciphertext]);
    let secret = &machine.truncate(
        &machine.choose(is_rejected, &rejection.piece(0, 1), &keys.piece(0, 1)),
        SHARED_SECRET_LEN,
    );

    // Whether a flipped bit has changed the result would be an oracle, so the parity comes first.
    let witness = &machine.compute(1, |out| machine.copy(out, secret));
    request.iter().try_for_each(Watched::check)?;
    machine.queue().check_parity();
    // declassify: the shared secret.
    machine.declassify(secret, witness, output)?;
    output.reverse();
    Ok(output.len())
}

/// K-PKE.Decrypt, of the `compressed` u and v.
fn decrypt<'m>(
    lists: Lists<'m, '_>,
    kem: &Kem,
    private: &Sealed<'_>,
    compressed: &Sealed<'_>,
) -> Sealed<'m> {
    let (machine, seeds) = (lists.machine, &seeds(lists, kem, private));
    let s = lists.transform(&Streams::of_kem(machine, (seeds, SECOND)).sample(
        lists,
        Packing::Noise,
        kem.rank,
    ));
    let u = lists
        .transform(&lists.map(Formula::Decompressed(kem.du), &[&part(compressed, 0, kem.rank)]));
    let product = lists.inner_product(&s, &u);
    drop((s, u));
    let v = lists.map(Formula::Decompressed(kem.dv), &[&part(compressed, kem.rank, 1)]);
    let bits = &lists.map(Formula::Message, &[&v, &product]);
    machine.compute(1, |out| lists.pack(out, 1, bits))
}

/// The flag that says whether K-PKE.Encrypt of `message` gives anything but the `compressed` u and v. Its
/// randomness is the second half of `keys`.
fn differs<'m>(
    lists: Lists<'m, '_>,
    kem: &Kem,
    (matrix, message, keys): (&Bytes, &Sealed<'_>, &Sealed<'_>),
    compressed: &Sealed<'_>,
) -> Sealed<'m> {
    let (machine, rank) = (lists.machine, kem.rank);
    let mut noise = Streams::of_kem(machine, (keys, SECOND));
    let y = lists.transform(&noise.sample(lists, Packing::Noise, rank));
    let products = &lists.matrix_product(matrix, rank + 1, &y);
    drop(y);
    let count_differences = |bits, first, added: Sealed<'_>| {
        let [products, compressed] =
            [products, compressed].map(|list| part(list, first, added.tiles() / POLYNOMIAL));
        lists.tally(Formula::Compressed(bits), &[&products, &added, &compressed]).1
    };
    let in_u = count_differences(kem.du, 0, noise.sample(lists, Packing::Noise, rank));
    let mut encoded = lists.place(1);
    machine.push(typed::Unpack {
        packing: Packing::Message,
        out: Far(encoded.out()),
        packed: Far(message),
    });
    let added = lists.map(Formula::Sum, &[&encoded, &noise.sample(lists, Packing::Noise, 1)]);
    let in_v = count_differences(kem.dv, rank, added);
    machine.subtract_with_borrow(&machine.string(&[]), &machine.add(&in_u, &in_v)).1
}
