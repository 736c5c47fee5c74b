//! Arithmetic modulo a sealed odd number, in Montgomery form.
//!
//! With R = 2^(512 tiles), a *residue* x R mod n is any number below R of that class. It is
//! *reduced* if it is also below n.

use crate::layout::{MAX_WINDOWS, TABLE_TILES, TILE_BITS, WINDOW_BITS};
use crate::machine::Machine;
use crate::sealed::Sealed;
use core::ops::Range;

/// An odd modulus, with the constants that Montgomery arithmetic needs.
pub(crate) struct Modulus<'m, 'a> {
    machine: &'m Machine<'a>,
    n: &'m Sealed<'m>,
    inverse: Sealed<'m>,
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
        Self { machine, n, inverse: machine.word_inverse(n), one }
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

    #[inline]
    fn multiply(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        self.machine.montgomery(a, b, self.n, &self.inverse)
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

    /// The reduced residues of numbers, each a whole multiple of the modulus's width.
    pub(crate) fn residues<const N: usize>(&self, numbers: [&Sealed<'_>; N]) -> [Sealed<'m>; N] {
        let tiles = self.n.tiles();
        let two = self.add(&self.one, &self.one);
        let radix = self.reduce(&self.public_power(&two, &(tiles * TILE_BITS).to_be_bytes()));
        numbers.map(|number| {
            let piece = |index| self.multiply_reduced(&number.piece(index, tiles), &radix);
            let top = number.tiles() / tiles - 1;
            (0..top).rev().fold(piece(top), |sum, index| {
                self.add(&self.multiply_reduced(&sum, &radix), &piece(index))
            })
        })
    }

    /// The number below n that `residue` stands for.
    pub(crate) fn value(&self, residue: &Sealed<'_>) -> Sealed<'m> {
        self.multiply_reduced(residue, &self.machine.number(self.n.tiles(), &[1]))
    }

    /// `base` to a public, big-endian, positive exponent.
    pub(crate) fn public_power(&self, base: &Sealed<'_>, exponent: &[u8]) -> Sealed<'m> {
        let bits = exponent.iter().flat_map(|byte| (0..8).rev().map(move |i| byte >> i & 1 == 1));
        let mut power = self.machine.widen(base, base.tiles());
        for bit in bits.skip_while(|bit| !bit).skip(1) {
            power = self.multiply(&power, &power);
            if bit {
                power = self.multiply(&power, base);
            }
        }
        power
    }

    /// `base` to the secret exponent `exponent >> skip`, by fixed windows.
    pub(crate) fn power(
        &self,
        base: &Sealed<'_>,
        exponent: &Sealed<'_>,
        skip: usize,
    ) -> Sealed<'m> {
        let (machine, tiles) = (self.machine, self.n.tiles());
        // No division here may be by zero: objtool does not know that panic of rustc 1.85.
        let width = (2..=WINDOW_BITS).rfind(|bits| tiles << bits <= TABLE_TILES).unwrap_or(1);

        let table = machine.table();
        let entry = |index| table.piece(index, tiles);
        machine.copy(&entry(0), &self.one);
        machine.copy(&entry(1), base);
        for index in 2..1 << width {
            machine
                .copy(&entry(index), &self.multiply(&entry(index / 2), &entry(index - index / 2)));
        }

        let end = exponent.tiles() * TILE_BITS;
        let look_up = |window: Range<usize>| machine.look_up(tiles, exponent, window);
        let top = end - 1 - (end - 1 - skip) % width;
        let mut power = look_up(top..end);
        if tiles == 2 {
            let run = MAX_WINDOWS * width;
            let windows = |power, start| {
                machine.windows(&power, exponent, start..top.min(start + run), self.n)
            };
            return (skip..top).step_by(run).rev().fold(power, windows);
        }
        for start in (skip..top).step_by(width).rev() {
            for _ in 0..width {
                power = self.multiply(&power, &power);
            }
            power = self.multiply(&power, &look_up(start..start + width));
        }
        power
    }
}
