//! A test of the routines for polynomials, on a CPU path that has forms of its own for them.
//!
//! Neither standard's algorithms would fit the usual workspace. So this takes a chain through all those
//! routines, in which each result goes into the last.

use super::dsa_key::{secret_vectors, USUAL_TILES};
use super::fields;
use super::lists::{Lists, LIFTED_LEN};
use super::matrix::{Kept, Order};
use super::shake::{hash, Function, Streams, HASH_TILES};
use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::place::{Far, Sealed};
use crate::step::{typed, Formula, Packing, POLYNOMIAL, STREAMS};
use tinkey_core::lattice::{Lattice, RHO_LEN};
use tinkey_core::Error;

const SEED: &[u8; RHO_LEN] = b"polynomials, in registers alone.";
/// The last result, folded. It is what the baseline's routines give, which are tested against other code.
const ANSWER: i32 = 503_879_168;

pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 3,
    number_tiles: HASH_TILES + 1,
    table_tiles: STREAMS * USUAL_TILES,
    public_bytes: 2 * LIFTED_LEN,
    lists: 4,
    list_tiles: 3 * POLYNOMIAL,
    kept_bytes: Kept::len(Lattice::MlKem768, 1),
    ..Needs::NOTHING
});

/// Fails with [`Error::Fault`] if the answer is wrong.
pub(crate) fn check(machine: &Machine<'_>) -> Result<(), Error> {
    let [dsa, kem] =
        [Lattice::MlDsa44, Lattice::MlKem768].map(|lattice| Lists { machine, lattice });
    let kept = &Kept::new(kem, (1, Order::AsItIs), SEED)?;
    let seeds = hash(machine, Function::Shake256, (&machine.string(SEED), 0), &[]);
    let [three, one] = secret_vectors(dsa, (2, [3, 1]), &seeds, kept)?;
    drop(seeds);
    let three = consume(three, |three| kem.transform(three));
    let mut last = consume(three, |three| kem.matrix_product(&kept.matrix, 1, three));
    last = kem.transform(&last);
    last = kem.inner_product(&last, &last);
    last = dsa.transform(&last);
    let one = consume(one, |one| dsa.transform(one));
    last = consume(one, |one| dsa.scale(one, &last));

    let high = dsa.map(Formula::High(dsa.lattice.dsa().ok_or(Error::Fault)?), &[&last]);
    let message =
        consume(high, |high| machine.compute(HASH_TILES + 1, |out| dsa.pack(out, 6, high)));
    let seed = &machine.compute(HASH_TILES, |out| {
        machine.push(typed::Absorb { blocks: 1, out, message: Far(&message) })
    });
    last = dsa.map(
        Formula::Sum,
        &[&last, &Streams::of_kem(machine, (seed, 0)).sample(kem, Packing::Noise, 1)],
    );
    last =
        dsa.map(Formula::Sum, &[&last, &dsa.lift(1, |numbers| fields::unpack(SEED, 1, numbers))]);

    let fold = |sum: i32, coefficient| sum.wrapping_mul(31).wrapping_add(coefficient);
    // declassify: a polynomial that was computed from public bytes alone.
    let answer = dsa
        .declassify((&last, &last), &kept.matrix, |bytes| fields::released(bytes).fold(0, fold))?;
    (answer == ANSWER).then_some(()).ok_or(Error::Fault)
}

/// What `work` makes of `list`, whose place is then free.
fn consume<'m>(list: Sealed<'_>, work: impl FnOnce(&Sealed<'_>) -> Sealed<'m>) -> Sealed<'m> {
    work(&list)
}
