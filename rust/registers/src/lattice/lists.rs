//! Arithmetic on lists of sealed polynomials. Each method finds a place for its result, and queues a step.

use super::fields;
use crate::machine::Machine;
use crate::place::{Bytes, Far, Out, Piece, Sealed};
use crate::step::{matrix_len, typed, Formula, Ring, COEFFICIENTS, POLYNOMIAL};
use crate::workspace::TILE_BYTES;
use tinkey_core::lattice::Lattice;
use tinkey_core::Error;

/// The lists of one parameter set.
#[derive(Clone, Copy)]
pub(crate) struct Lists<'m, 'a> {
    pub(crate) machine: &'m Machine<'a>,
    pub(crate) lattice: Lattice,
}

/// One constant for each parameter set, from the `const fn` that makes it.
macro_rules! for_lattice {
    ($lattice:expr, $make:ident) => {
        match $lattice {
            Lattice::MlDsa44 => const { &$make(Lattice::MlDsa44) },
            Lattice::MlDsa65 => const { &$make(Lattice::MlDsa65) },
            Lattice::MlDsa87 => const { &$make(Lattice::MlDsa87) },
            Lattice::MlKem768 => const { &$make(Lattice::MlKem768) },
            Lattice::MlKem1024 => const { &$make(Lattice::MlKem1024) },
        }
    };
}
pub(super) use for_lattice;

/// The public bytes of one polynomial for [`Lists::lift`].
pub(super) const LIFTED_LEN: usize = 2 * COEFFICIENTS;

fn count(list: &Sealed<'_>) -> usize {
    list.tiles() / POLYNOMIAL
}

/// So many polynomials of `list`, from the `first` on.
pub(super) fn part<'l>(list: &'l Sealed<'_>, first: usize, count: usize) -> Piece<'l> {
    list.tiles_from(first * POLYNOMIAL, count * POLYNOMIAL)
}

impl<'m> Lists<'m, '_> {
    pub(super) fn ring(self) -> Ring {
        Ring::of(self.lattice)
    }

    /// A place for so many polynomials.
    pub(super) fn place(self, count: usize) -> Sealed<'m> {
        self.machine.places.list(count * POLYNOMIAL)
    }

    /// A new list, which `write` must queue a step to fill.
    #[inline]
    fn compute(self, count: usize, write: impl FnOnce(Far<Out<'_>>)) -> Sealed<'m> {
        let mut list = self.place(count);
        write(Far(list.out()));
        list
    }

    /// Seals the signed 16-bit numbers that `write` puts into a zeroed buffer.
    pub(super) fn lift(self, count: usize, write: impl Fn(&mut [u8])) -> Sealed<'m> {
        let numbers = &self.machine.stage(count * LIFTED_LEN, write);
        self.compute(count, |out| {
            self.machine.push(typed::Lift { count, out, numbers: Far(numbers) })
        })
    }

    /// The NTTs.
    pub(super) fn transform(self, a: &Sealed<'_>) -> Sealed<'m> {
        let (ring, count) = (self.ring(), count(a));
        self.compute(count, |out| {
            self.machine.push(typed::Transform { ring, count, out, a: Far(a) })
        })
    }

    /// The polynomials whose NTTs the products below have given.
    fn transform_back(self, a: Sealed<'_>) -> Sealed<'m> {
        let (ring, count) = (self.ring(), count(&a));
        self.compute(count, |out| {
            self.machine.push(typed::TransformBack { ring, count, out, a: Far(&a) })
        })
    }

    /// `factor` times each of `a`. Both are NTTs, and the result is not.
    pub(super) fn scale(self, factor: &Sealed<'_>, a: &Sealed<'_>) -> Sealed<'m> {
        let (count, factor) = (count(a), Far(factor));
        self.transform_back(self.compute(count, |out| {
            self.machine.push(typed::Scale { count, out, factor, a: Far(a) })
        }))
    }

    /// The first `rows` of `matrix` times `a`. Both are NTTs, and the result is not.
    pub(super) fn matrix_product(self, matrix: &Bytes, rows: usize, a: &Sealed<'_>) -> Sealed<'m> {
        let start = matrix.start(matrix_len(self.lattice, rows));
        let (lattice, matrix) = (self.lattice, Far(&*start));
        self.transform_back(self.compute(rows, |out| {
            self.machine.push(typed::MatrixProduct { lattice, rows, out, matrix, a: Far(a) });
        }))
    }

    /// The sum of the products of `a` and `b`. Both are NTTs, and the result is not.
    pub(super) fn inner_product(self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        let count = count(a);
        self.transform_back(self.compute(1, |out| {
            self.machine.push(typed::InnerProduct { count, out, a: Far(a), b: Far(b) })
        }))
    }

    /// `formula` of as many `inputs` as it reads, and the sum of what it counts.
    pub(super) fn tally(
        self,
        formula: Formula,
        inputs: &[&Sealed<'_>],
    ) -> (Sealed<'m>, Sealed<'m>) {
        let count = inputs.first().map_or(0, |a| count(a));
        let (mut list, mut tally) = (self.place(count), self.machine.places.number(1));
        match (inputs.len() == formula.inputs(), inputs) {
            (true, &[a @ b @ c] | &[a, b @ c] | &[a, b, c]) => {
                let ([a, b, c], out) = ([a, b, c].map(Far), Far(list.out()));
                self.machine.push(typed::Map { formula, count, out, tally: tally.out(), a, b, c });
            }
            _ => self.machine.queue().fail(Error::Fault),
        }
        (list, tally)
    }

    /// As [`Lists::tally`], without the sum.
    pub(super) fn map(self, formula: Formula, inputs: &[&Sealed<'_>]) -> Sealed<'m> {
        self.tally(formula, inputs).0
    }

    /// Writes the coefficients of `a` to `out`, as fields of `bits`.
    pub(super) fn pack(self, out: Out<'_>, bits: usize, a: &Sealed<'_>) {
        self.machine.push(typed::Pack { bits, count: count(a), out: Far(out), a: Far(a) });
    }

    /// Makes `a` public in the start of `room`, if it equals `witness`, and lets `read` have the
    /// coefficients.
    pub(super) fn declassify<T>(
        self,
        (a, witness): (&Sealed<'_>, &Sealed<'_>),
        room: &Bytes,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Error> {
        let (mut queue, out) =
            (self.machine.queue(), &mut room.again().take(a.tiles() * TILE_BYTES));
        queue.push(typed::Release {
            count: count(a),
            out: Far(out),
            a: Far(a),
            witness: Far(witness),
        });
        queue.run()?.then(|| read(queue.public(out))).ok_or(Error::Fault)
    }

    /// Makes `a` public, and writes it to `output` as fields of `bits`.
    pub(super) fn declassify_packed(
        self,
        a: &Sealed<'_>,
        room: &Bytes,
        bits: usize,
        output: &mut [u8],
    ) -> Result<(), Error> {
        self.declassify((a, a), room, |bytes| fields::pack(fields::released(bytes), bits, output))
    }
}
