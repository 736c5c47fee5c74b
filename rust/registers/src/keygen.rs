//! RSA key generation from random probable primes, after FIPS 186-5, appendices A.1.1, A.1.3 and
//! B.3.1. Candidates, bases and all CRT values stay sealed.
//!
//! Each test declassifies one verdict: whether the candidate is thrown away. Candidates are
//! independent draws, so the verdicts on the discarded ones say nothing of the two that are kept,
//! and of those they say only that they meet the conditions.

use crate::layout::Layout;
use crate::machine::Machine;
use crate::modulus::Modulus;
use crate::place::Sealed;
use crate::power::power;
use crate::rsa;
use crate::step::{typed, Purpose};
use crate::workspace::TILE_BITS;
use crate::wrap::Destination;
use tinkey_core::key::Public;
use tinkey_core::rsa::{PublicKey, GENERATED_EXPONENT, MAX_MODULUS_LEN};
use tinkey_core::Error;

/// Generation ends with a private operation, as the key's trial.
pub(crate) const LAYOUT: Layout = Layout::new(rsa::NEEDS);

const E: [u8; 3] = [1, 0, 1];
// The inverses below rely on this prime exponent.
const _: () = assert!(GENERATED_EXPONENT == 0x01_00_01);

/// The top limb of the least prime: √2 2^63, rounded up.
const LEAST_TOP_LIMB: u64 = 0xb504_f333_f9de_6485;

/// A prime turns up once in 1.2 draws for each of its bits. So this many fail with a chance below
/// 2^-70, unless something is broken.
const DRAWS_PER_BIT: usize = 64;

/// Makes a key with a modulus of `bits`, a multiple of 1024, and wraps it.
pub(crate) fn generate(
    machine: &Machine<'_>,
    bits: usize,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    let tiles = bits / 2 / TILE_BITS;
    let p = Factor::find(machine, tiles)?;
    let q = Factor::find(machine, tiles)?;
    // Independent primes miss these conditions with a chance near 2^-97: the draws are broken.
    if !far_apart(machine, &p.prime, &q.prime)? || !exponent_is_large(machine, &p, &q)? {
        return Err(Error::Fault);
    }

    let mut modulus = [0; MAX_MODULUS_LEN];
    let modulus = &mut modulus[..bits / 8];
    machine.declassify(
        &machine.product(&p.prime, &q.prime),
        &machine.product(&q.prime, &p.prime),
        modulus,
    )?;
    let mut public = [0; 2 + MAX_MODULUS_LEN + E.len()];
    let public =
        Public::RsaCrt(PublicKey::encode(&mut public, modulus, &E).map_err(|_| Error::Fault)?);

    let mut private = machine.private_part(public.private_len())?;
    store(machine, &mut private, p, q);
    rsa::wrap_and_try(machine, private, &public, to)
}

/// Lays out the private part, with `qinv = q^(p - 2) mod p`.
fn store(machine: &Machine<'_>, private: &mut Sealed<'_>, p: Factor<'_>, q: Factor<'_>) {
    let tiles = p.prime.tiles();
    let field = Modulus::new(machine, &p.prime, tiles * TILE_BITS - 1);
    let base = field.residue(&q.prime, &field.radix());
    let exponent = machine.subtract(&p.prime, &machine.number(tiles, &[2]));
    let qinv = field.value(&power(&field, &base, &exponent, 0));
    for (index, value) in
        [&p.prime, &q.prime, &p.exponent, &q.exponent, &qinv].into_iter().enumerate()
    {
        machine.copy(private.piece_out(index, tiles), value);
    }
}

/// A prime of the key, and its CRT exponent.
struct Factor<'m> {
    prime: Sealed<'m>,
    exponent: Sealed<'m>,
}

impl<'m> Factor<'m> {
    fn find(machine: &'m Machine<'_>, tiles: usize) -> Result<Self, Error> {
        for _ in 0..DRAWS_PER_BIT * tiles * TILE_BITS {
            let prime = candidate(machine, tiles);
            let least = machine.load(tiles, |bytes| {
                bytes
                    .iter_mut()
                    .rev()
                    .zip(LEAST_TOP_LIMB.to_be_bytes())
                    .for_each(|(to, from)| *to = from);
            });
            if machine.declassify_is_below(&prime, &least)? {
                continue;
            }
            drop(least);
            machine.queue().host.progress();
            if !has_small_factor(machine, &prime)? && is_probable_prime(machine, &prime)? {
                if let Some(exponent) = crt_exponent(machine, &prime)? {
                    return Ok(Self { prime, exponent });
                }
            }
        }
        Err(Error::Fault)
    }
}

/// A uniform number that is 3 mod 4. The standard allows such a condition, and it spares
/// Miller-Rabin a loop whose length would be secret.
fn candidate<'m>(machine: &'m Machine<'_>, tiles: usize) -> Sealed<'m> {
    let draw = machine.draw(Purpose::Generate, tiles);
    let twice = machine.add(&draw, &draw);
    machine.add(&machine.add(&twice, &twice), &machine.number(tiles, &[3]))
}

fn has_small_factor(machine: &Machine<'_>, a: &Sealed<'_>) -> Result<bool, Error> {
    let factors = machine.compute(1, |out| machine.push(typed::Sieve { tiles: a.tiles(), out, a }));
    Ok(!machine.declassify_is_zero(&factors)?)
}

/// Miller-Rabin for a full-width `w` that is 3 mod 4: every `b^((w - 1) / 2)` must be 1 or -1.
fn is_probable_prime(machine: &Machine<'_>, w: &Sealed<'_>) -> Result<bool, Error> {
    let tiles = w.tiles();
    // Table B.1, for an error below 2^-112, 2^-128 and 2^-144 at 1024, 1536 and 2048 bits.
    let rounds = if tiles * TILE_BITS <= 1024 { 5 } else { 4 };
    let ring = Modulus::new(machine, w, tiles * TILE_BITS - 1);
    for _ in 0..rounds {
        let power = {
            let base = ring.residue(&machine.draw(Purpose::Generate, 2 * tiles), &ring.radix());
            ring.reduce(&power(&ring, &base, w, 1))
        };
        // One verdict for both cases: which of them it was would tell something of the prime.
        let from_minus_one = machine.subtract(&machine.add(&power, ring.one()), w);
        let either = machine.product(&machine.subtract(&power, ring.one()), &from_minus_one);
        if !machine.declassify_is_zero(&either)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `1 / e mod (p - 1)`, if there is one: `(1 + t (p - 1)) / e`, with `t = -1 / (p - 1) mod e`.
fn crt_exponent<'m>(machine: &'m Machine<'_>, p: &Sealed<'_>) -> Result<Option<Sealed<'m>>, Error> {
    let tiles = p.tiles();
    let order = machine.subtract(p, &machine.number(tiles, &[1]));
    let t = {
        let e = machine.number(1, &E);
        let field = Modulus::new(machine, &e, 16);
        let residue = field.residue(&order, &field.radix());
        if machine.declassify_is_zero(&residue)? {
            return Ok(None);
        }
        let inverse =
            field.value(&field.public_power(&residue, &(GENERATED_EXPONENT - 2).to_be_bytes()));
        machine.widen(&machine.subtract(&e, &inverse), tiles)
    };
    let multiple =
        machine.add(&machine.product(&t, &order).piece(0, tiles), &machine.number(tiles, &[1]));
    // The division is exact, so it is a product with 1 / (1 + 2^16) = 1 - 2^16 + 2^32 - ... mod R.
    let reciprocal = machine.load(tiles, |bytes| {
        bytes
            .iter_mut()
            .zip([0, 0, 0xff, 0xff].into_iter().cycle())
            .for_each(|(to, from)| *to = from);
        bytes[0] = 1;
    });
    let quotient = machine.product(&multiple, &reciprocal);
    Ok(Some(machine.compute(tiles, |out| machine.copy(out, &quotient.piece(0, tiles)))))
}

/// Whether `|p - q| > R / 2^100`.
fn far_apart(machine: &Machine<'_>, p: &Sealed<'_>, q: &Sealed<'_>) -> Result<bool, Error> {
    let (difference, negative) = machine.subtract_with_borrow(p, q);
    let distance = machine.choose(&negative, &machine.subtract(q, p), &difference);
    machine.declassify_is_below(
        &machine.power_of_two(p.tiles(), p.tiles() * TILE_BITS - 100),
        &distance,
    )
}

/// Whether `d > R`. A smaller d would be both `dp` or `dp + p - 1`, and `dq` or `dq + q - 1`.
fn exponent_is_large(machine: &Machine<'_>, p: &Factor<'_>, q: &Factor<'_>) -> Result<bool, Error> {
    let next = |factor: &Factor<'_>| {
        machine.subtract(
            &machine.add(&factor.exponent, &factor.prime),
            &machine.number(factor.prime.tiles(), &[1]),
        )
    };
    let (next_p, next_q) = (next(p), next(q));
    for from_p in [&p.exponent, &next_p] {
        for from_q in [&q.exponent, &next_q] {
            if machine.declassify_is_zero(&machine.subtract(from_p, from_q))? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
