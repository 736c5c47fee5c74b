//! Arithmetic modulo a sealed odd number, in Montgomery form.
//!
//! With R = 2^(512 tiles), a *residue* x R mod n is any number below R of that class. It is
//! *reduced* if it is also below n.

use crate::machine::Machine;
use crate::place::Sealed;
use crate::step::{typed, MAX_WINDOWS, WINDOW_BITS};
use crate::workspace::TILE_BITS;

/// The tiles that [`Modulus::power`] needs for its table. A modulus of more than four tiles takes
/// narrower windows, so that its table fits too.
pub(crate) const TABLE_TILES: usize = 4 << WINDOW_BITS;

/// An odd modulus, with the constants that Montgomery arithmetic needs.
pub(crate) struct Modulus<'m, 'a> {
    machine: &'m Machine<'a>,
    n: &'m Sealed<'m>,
    /// -1 / n mod 2^64.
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
        let inverse =
            machine.compute(1, |out| machine.push(typed::Inverse { out, a: &n.piece(0, 1) }));
        Self { machine, n, inverse, one }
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
    fn multiply(&self, a: &Sealed<'_>, b: &Sealed<'_>) -> Sealed<'m> {
        let (machine, modulus, inverse, tiles) =
            (self.machine, self.n, &self.inverse, self.n.tiles());
        let mut scratch = machine.places.scratch(2 * tiles);
        machine.compute(tiles, |out| {
            let scratch = scratch.out();
            machine.push(typed::Multiply { tiles, out, a, b, modulus, inverse, scratch });
        })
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
        let mut power = self.machine.compute(base.tiles(), |out| self.machine.copy(out, base));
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
        let (machine, modulus, tiles) = (self.machine, self.n, self.n.tiles());
        // No division here may be by zero: objtool does not know that panic of rustc 1.85.
        let width = (2..=WINDOW_BITS).rfind(|bits| tiles << bits <= TABLE_TILES).unwrap_or(1);
        let table = &self.table(base, width);
        let entry = |start, bits| {
            let (table, index) = (&*table.piece(0, tiles << bits), exponent);
            machine.compute(tiles, |out| {
                machine.push(typed::Select { tiles, bits, start, out, table, index });
            })
        };

        // The top window takes the bits that the others leave over.
        let end = exponent.tiles() * TILE_BITS;
        let top = end - 1 - (end - 1 - skip) % width;
        let mut power = entry(top, end - top);
        if tiles == 2 {
            // At this width all operands fit the registers, so one step takes many windows.
            for start in (skip..top).step_by(MAX_WINDOWS * WINDOW_BITS).rev() {
                let count = MAX_WINDOWS.min((top - start) / WINDOW_BITS);
                power = machine.compute(tiles, |out| {
                    let power = &power;
                    machine.push(typed::Windows {
                        count,
                        start,
                        out,
                        power,
                        exponent,
                        modulus,
                        table,
                    });
                });
            }
            return power;
        }
        for start in (skip..top).step_by(width).rev() {
            for _ in 0..width {
                power = self.multiply(&power, &power);
            }
            power = self.multiply(&power, &entry(start, width));
        }
        power
    }

    /// The powers of `base` to every exponent of `bits` bits, one after the other.
    fn table(&self, base: &Sealed<'_>, bits: usize) -> Sealed<'m> {
        let (machine, tiles) = (self.machine, self.n.tiles());
        let mut table = machine.places.table(tiles << bits);
        machine.copy(table.piece_out(0, tiles), &self.one);
        machine.copy(table.piece_out(1, tiles), base);
        for index in 2..1 << bits {
            let half = index / 2;
            let power = self.multiply(&table.piece(half, tiles), &table.piece(index - half, tiles));
            machine.copy(table.piece_out(index, tiles), &power);
        }
        table
    }
}
