//! Powers to a secret exponent, by fixed windows.
//!
//! Every window costs the same squarings and one product with an entry of a table, whatever its
//! value. All functions here take residues and return residues.

use crate::machine::Machine;
use crate::modulus::Modulus;
use crate::place::{Out, Sealed};
use crate::step::{typed, Batch, MAX_WINDOWS, WINDOW_BITS};
use crate::workspace::TILE_BITS;

/// The tiles that the tables take. A modulus of more than four tiles has narrower windows, so that
/// its table fits too.
pub(crate) const TABLE_TILES: usize = 4 << WINDOW_BITS;

/// `base` to the exponent `exponent >> skip`, which is as wide as the modulus.
pub(crate) fn power<'m>(
    n: &Modulus<'m, '_>,
    base: &Sealed<'_>,
    exponent: &Sealed<'_>,
    skip: usize,
) -> Sealed<'m> {
    let Some(batch) = n.machine().batch(1, n.tiles()) else {
        return with_limbs(n, base, exponent, skip);
    };
    let [power] = with_digits(batch, [(n, base)], n.number(), exponent, skip);
    power
}

/// A power modulo each of two equally wide numbers, which `moduli` has side by side. So has
/// `exponents`.
pub(crate) fn two_powers<'m>(
    both: [(&Modulus<'m, '_>, &Sealed<'_>); 2],
    moduli: &Sealed<'_>,
    exponents: &Sealed<'_>,
    skip: usize,
) -> [Sealed<'m>; 2] {
    let (machine, tiles) = (both[0].0.machine(), both[0].0.tiles());
    match machine.batch(2, tiles) {
        Some(batch) => with_digits(batch, both, moduli, exponents, skip),
        None => [0, 1].map(|i| power(both[i].0, both[i].1, &exponents.piece(i, tiles), skip)),
    }
}

/// The windows of an exponent, from bit `skip` up to bit `end`.
#[derive(Clone, Copy)]
struct Windows {
    bits: usize,
    skip: usize,
    /// Where the top window begins. It takes the bits that the others leave over.
    top: usize,
    end: usize,
}

impl Windows {
    fn new(tiles: usize, skip: usize) -> Self {
        // No division here may be by zero: objtool does not know that panic of rustc 1.85.
        let bits = (2..=WINDOW_BITS).rfind(|bits| tiles << bits <= TABLE_TILES).unwrap_or(1);
        let end = tiles * TILE_BITS;
        Self { bits, skip, top: end - 1 - (end - 1 - skip) % bits, end }
    }

    /// The windows below the top one, from the top down, in runs that one step can take. Each run is
    /// where it begins, and how many windows it has.
    fn runs(self) -> impl Iterator<Item = (usize, usize)> {
        let starts = (self.skip..self.top).step_by(MAX_WINDOWS * WINDOW_BITS).rev();
        starts.map(move |start| (start, MAX_WINDOWS.min((self.top - start) / WINDOW_BITS)))
    }
}

/// `out` = the entry of `table` that `bits` bits of `index` name, from bit `start` on.
fn select(
    machine: &Machine<'_>,
    out: Out<'_>,
    table: &Sealed<'_>,
    index: &Sealed<'_>,
    (start, bits): (usize, usize),
) {
    let tiles = index.tiles();
    let table = &*table.piece(0, tiles << bits);
    machine.push(typed::Select { tiles, bits, start, out, table, index });
}

/// The way that every CPU can take.
fn with_limbs<'m>(
    n: &Modulus<'m, '_>,
    base: &Sealed<'_>,
    exponent: &Sealed<'_>,
    skip: usize,
) -> Sealed<'m> {
    let (machine, modulus, tiles) = (n.machine(), n.number(), n.tiles());
    let windows @ Windows { bits, top, end, .. } = Windows::new(tiles, skip);

    let mut table = machine.places.table(tiles << bits);
    machine.copy(table.piece_out(0, tiles), n.one());
    machine.copy(table.piece_out(1, tiles), base);
    for index in 2..1 << bits {
        let entry =
            n.multiply(&table.piece(index / 2, tiles), &table.piece(index - index / 2, tiles));
        machine.copy(table.piece_out(index, tiles), &entry);
    }
    let table = &table;

    let mut power =
        machine.compute(tiles, |out| select(machine, out, table, exponent, (top, end - top)));
    if tiles == 2 {
        // At this width all operands fit the registers, so one step takes many windows.
        for (start, count) in windows.runs() {
            power = machine.compute(tiles, |out| {
                let power = &power;
                machine.push(typed::Windows { count, start, out, power, exponent, modulus, table });
            });
        }
        return power;
    }

    // The power goes back and forth between two places, so four steps make all the products.
    let (mut other, mut entry) = (machine.places.number(tiles), machine.places.number(tiles));
    let squarings = [
        n.multiplication(other.out(), &power, &power),
        n.multiplication(power.out(), &other, &other),
    ];
    let products = [
        n.multiplication(other.out(), &power, &entry),
        n.multiplication(power.out(), &other, &entry),
    ];
    let mut is_in_other = false;
    for start in (skip..top).step_by(bits).rev() {
        select(machine, entry.out(), table, exponent, (start, bits));
        for steps in core::iter::repeat_n(&squarings, bits).chain([&products]) {
            machine.queue().push_checked(steps[usize::from(is_in_other)].as_ref());
            is_in_other = !is_in_other;
        }
    }
    if is_in_other {
        other
    } else {
        power
    }
}

/// The way with IFMA, for all `N` numbers of a batch at once.
///
/// Its routine divides each product by R 2^δ and not by R, where δ is [`Batch::spare_bits`]. So every
/// entry of a table has an extra factor 2^δ, which each power then keeps, and loses at the end.
fn with_digits<'m, const N: usize>(
    batch: Batch,
    all: [(&Modulus<'m, '_>, &Sealed<'_>); N],
    moduli: &Sealed<'_>,
    exponents: &Sealed<'_>,
    skip: usize,
) -> [Sealed<'m>; N] {
    let (machine, tiles, entries) = (all[0].0.machine(), batch.tiles(), 1 << WINDOW_BITS);
    let windows @ Windows { top, end, .. } = Windows::new(tiles, skip);

    let [mut first, mut bases, mut power] = [(); 3].map(|()| machine.places.number(N * tiles));
    for (number, (n, base)) in all.into_iter().enumerate() {
        machine.copy(first.piece_out(number, tiles), &n.power_of_two(batch.spare_bits()));
        machine.copy(bases.piece_out(number, tiles), base);
    }
    let mut tables = machine.places.table(N * entries * tiles);
    machine.push(typed::TablesIfma {
        batch,
        out: tables.out(),
        first: &first,
        bases: &bases,
        moduli,
    });
    drop((first, bases));
    for number in 0..N {
        let (table, exponent) =
            (tables.piece(number, entries * tiles), exponents.piece(number, tiles));
        select(machine, power.piece_out(number, tiles), &table, &exponent, (top, end - top));
    }
    for (start, count) in windows.runs() {
        power = machine.compute(N * tiles, |out| {
            let (power, tables) = (&power, &tables);
            machine.push(typed::WindowsIfma {
                batch,
                count,
                start,
                out,
                power,
                exponents,
                moduli,
                tables,
            });
        });
    }
    // R / 2^δ is the residue of 1 / 2^δ.
    let reciprocal = machine.power_of_two(tiles, end - batch.spare_bits());
    core::array::from_fn(|number| all[number].0.multiply(&power.piece(number, tiles), &reciprocal))
}
