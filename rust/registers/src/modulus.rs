//! Arithmetic modulo a sealed odd number, in Montgomery form.
//!
//! With R = 2^(512 tiles), a *residue* x R mod n is any number below R of that class. It is
//! *reduced* if it is also below n.

use crate::machine::Machine;
use crate::place::{Out, Sealed};
use crate::step::{typed, Batch, Typed, Valid};
use crate::workspace::TILE_BITS;

/// An odd modulus, with the constants that Montgomery arithmetic needs.
pub(crate) struct Modulus<'m, 'a> {
    machine: &'m Machine<'a>,
    n: &'m Sealed<'m>,
    /// -1 / n mod 2^64.
    inverse: Sealed<'m>,
    /// How IFMA multiplies at this width, if it does and the CPU has it.
    batch: Option<Batch>,
    /// R mod n, the reduced residue of 1.
    one: Sealed<'m>,
}

impl<'m, 'a> Modulus<'m, 'a> {
    /// Prepares `n`, which is publicly known to be above `2^floor`.
    pub(crate) fn new(machine: &'m Machine<'a>, n: &'m Sealed<'m>, floor: usize) -> Self {
        let mut this = Self::with_one(machine, n, machine.power_of_two(n.tiles(), floor));
        for _ in floor..n.tiles() * TILE_BITS {
            this.one = this.add(&this.one, &this.one);
        }
        this
    }

    /// Prepares `n`, given R mod n.
    pub(crate) fn with_one(machine: &'m Machine<'a>, n: &'m Sealed<'m>, one: Sealed<'m>) -> Self {
        let inverse =
            machine.compute(1, |out| machine.push(typed::Inverse { out, a: &n.piece(0, 1) }));
        Self { machine, n, inverse, batch: machine.batch(1, n.tiles()), one }
    }

    /// The same modulus, with products that never use IFMA. A curve has too few of them to gain by it.
    pub(crate) fn without_ifma(self) -> Self {
        Self { batch: None, ..self }
    }

    pub(crate) fn machine(&self) -> &'m Machine<'a> {
        self.machine
    }

    /// The modulus itself.
    pub(crate) fn number(&self) -> &'m Sealed<'m> {
        self.n
    }

    pub(crate) fn tiles(&self) -> usize {
        self.n.tiles()
    }

    /// The reduced residue of 1.
    pub(crate) fn one(&self) -> &Sealed<'m> {
        &self.one
    }

    /// `a - b mod n`, for `a < n` and `b <= n`.
    pub(crate) fn subtract(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        let (difference, negative) = self.machine.subtract_with_borrow(a, b);
        self.machine.choose(&negative, &self.machine.add(&difference, self.n), &difference)
    }

    /// `a + b mod n`, both reduced.
    pub(crate) fn add(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        self.subtract(a, &self.machine.subtract(self.n, b))
    }

    /// `a b / R mod n`, below R.
    pub(crate) fn multiply(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        self.machine.compute(self.tiles(), |out| {
            let step = self.multiplication(out, a, b);
            self.machine.queue().push_checked(step.as_ref());
        })
    }

    /// The step of [`Modulus::multiply`], if it is valid. A loop can queue it again and again, for as
    /// long as it keeps the three numbers.
    #[inline]
    pub(crate) fn multiplication(
        &self,
        out: Out<'_>,
        a: &Sealed<'_>,
        b: &Sealed<'_>,
    ) -> Option<Valid> {
        let Self { machine, n: modulus, ref inverse, batch, .. } = *self;
        let (tiles, features) = (self.tiles(), machine.queue().features());
        if let Some(batch) = batch {
            return typed::MultiplyIfma { batch, out, a, b, modulus }.check(features);
        }
        let mut scratch = machine.places.scratch(2 * tiles);
        typed::Multiply { tiles, out, a, b, modulus, inverse, scratch: scratch.out() }
            .check(features)
    }

    /// `a b / R mod n`, reduced. One of the two must be reduced, which keeps the product below 2 n.
    pub(crate) fn multiply_reduced(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        let product = self.multiply(a, b);
        let (difference, negative) = self.machine.subtract_with_borrow(&product, self.n);
        self.machine.choose(&negative, &product, &difference)
    }

    /// The reduced form of a residue.
    pub(crate) fn reduce(&self, residue: &Sealed<'_>) -> Sealed<'m> {
        self.multiply_reduced(residue, &self.one)
    }

    /// A residue of `2^exponent`, for a positive exponent.
    pub(crate) fn power_of_two(&self, exponent: usize) -> Sealed<'m> {
        self.public_power(&self.add(&self.one, &self.one), &exponent.to_be_bytes())
    }

    /// The reduced residue of R, which [`Modulus::residue`] takes.
    pub(crate) fn radix(&self) -> Sealed<'m> {
        self.reduce(&self.power_of_two(self.tiles() * TILE_BITS))
    }

    /// The reduced residue of a number whose width is a whole multiple of the modulus's.
    pub(crate) fn residue(&self, number: &Sealed<'_>, radix: &Sealed<'_>) -> Sealed<'m> {
        let tiles = self.tiles();
        let piece = |index| self.multiply_reduced(&number.piece(index, tiles), radix);
        let top = number.tiles().checked_div(tiles).unwrap_or(0).saturating_sub(1);
        (0..top).rev().fold(piece(top), |sum, index| {
            self.add(&self.multiply_reduced(&sum, radix), &piece(index))
        })
    }

    /// The number below n that `residue` stands for.
    pub(crate) fn value(&self, residue: &Sealed<'_>) -> Sealed<'m> {
        self.multiply_reduced(residue, &self.machine.number(self.n.tiles(), &[1]))
    }

    /// `base` to a public, big-endian, positive exponent.
    pub(crate) fn public_power(&self, base: &Sealed<'_>, exponent: &[u8]) -> Sealed<'m> {
        let bits = exponent.iter().flat_map(|byte| (0..8).rev().map(move |i| byte >> i & 1 == 1));
        let mut power = self.machine.compute(base.tiles(), |out| self.machine.copy(out, base));
        for bit in bits.skip_while(|bit| !bit).skip(1) {
            power = self.multiply(&power, &power);
            if bit {
                power = self.multiply(&power, base);
            }
        }
        power
    }
}
