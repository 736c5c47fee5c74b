//! The RSA private operation, and its check.

use crate::division::radix_squared;
use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::modulus::Modulus;
use crate::place::Sealed;
use crate::power::{power, two_powers, TABLE_TILES};
use crate::step::{MAX_KEY_TILES, MAX_TILES};
use crate::workspace::{TILE_BITS, TILE_BYTES};
use crate::wrap::{Destination, MAX_PUBLIC_BYTES};
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::rsa::MAX_MODULUS_LEN;
use tinkey_core::Error;

/// What the private operation needs, with a key of any size.
pub(crate) const NEEDS: Needs = Needs {
    numbers: 20,
    number_tiles: MAX_TILES,
    key_tiles: MAX_KEY_TILES,
    table_tiles: TABLE_TILES,
    scratch_tiles: 2 * MAX_TILES,
    public_bytes: MAX_PUBLIC_BYTES,
    ..Needs::NOTHING
};
pub(crate) const LAYOUT: Layout = Layout::new(NEEDS);

const _: () = assert!(MAX_MODULUS_LEN <= MAX_TILES * TILE_BYTES, "the widest modulus is a number");

/// Wraps a plaintext key.
pub(crate) fn import(
    machine: &Machine<'_>,
    public: &Public<'_>,
    private: &[u8],
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    wrap_and_try(machine, machine.import(private)?, public, to).map_err(|error| {
        // If every step ran and the trial still went wrong, the key's parts do not belong together.
        if error == Error::Fault && !machine.queue().has_failed() {
            Error::InconsistentKey
        } else {
            error
        }
    })
}

/// Wraps a private part, and makes sure that the wrapped key works.
pub(crate) fn wrap_and_try(
    machine: &Machine<'_>,
    private: Sealed<'_>,
    public: &Public<'_>,
    to: Destination<'_, '_>,
) -> Result<usize, Error> {
    let wrapped = machine.wrap(private, public, to)?;
    let mut input = [0; MAX_MODULUS_LEN];
    let input = &mut input[..public.rsa()?.modulus().len()];
    machine.queue().host.fill_fresh(&mut input[1..]);
    // Whatever the generator gave, the input is neither 0 nor 1, which every exponent maps alike.
    input[1] |= 1;
    checked_root(machine, &WrappedKey::parse(wrapped)?, input, None)?;
    Ok(wrapped.len())
}

/// `input^d mod n`.
pub(crate) fn private(
    machine: &Machine<'_>,
    key: &WrappedKey<'_>,
    input: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let output = output.get_mut(..input.len()).ok_or(Error::OutputTooSmall)?;
    checked_root(machine, key, input, Some(output))?;
    Ok(input.len())
}

/// Computes the root of `input`. One faulty result in RAM would factor the modulus, so the root is
/// checked with the public key while it is still sealed, and only then goes to `output`.
fn checked_root(
    machine: &Machine<'_>,
    key: &WrappedKey<'_>,
    input: &[u8],
    output: Option<&mut [u8]>,
) -> Result<(), Error> {
    let public = key.public.rsa()?;
    let private = machine.unwrap(key)?;
    let tiles = public.modulus_width() / TILE_BYTES;
    let n = machine.number(tiles, public.modulus());
    let n = Modulus::new(machine, &n, public.bits() - 1);

    let root = match key.public {
        Public::RsaCrt(_) => crt_root(machine, &private, public.bits(), input),
        Public::RsaPlain(_) => {
            let base = n.residue(&machine.number(tiles, input), &n.radix());
            n.value(&power(&n, &base, &private, 0))
        }
        Public::Curve(_) | Public::Secret(_) | Public::Lattice(_) => {
            return Err(Error::WrongKeyType)
        }
    };
    let root = &*root.piece(0, tiles);

    // The input is sealed anew, so that a fault in the first copy cannot pass the check as well.
    let radix = machine.load(tiles, |bytes| radix_squared(public.modulus(), bytes));
    let residue = n.multiply(root, &radix);
    drop(radix);
    let power = n.value(&n.public_power(&residue, public.exponent()));
    if !machine.declassify_is_zero(&machine.subtract(&power, &machine.number(tiles, input)))? {
        return Err(Error::Fault);
    }
    // A bit could still flip between the check and the release. So the value that was checked is
    // the witness, and only the parts of the root that agree with it are released.
    output.map_or(Ok(()), |output| machine.declassify(root, &n.value(&residue), output))
}

/// The root by Garner's formula: `m_q + q ((m_p - m_q) qinv mod p)`.
fn crt_root<'m>(
    machine: &'m Machine<'_>,
    private: &Sealed<'_>,
    bits: usize,
    input: &[u8],
) -> Sealed<'m> {
    let tiles = private.tiles() / 5;
    let [p, q, qinv] = [0, 1, 4].map(|index| private.piece(index, tiles));
    let [primes, exponents] = [0, 1].map(|index| private.piece(index, 2 * tiles));
    let input = machine.number(2 * tiles, input);
    // Each prime is above n / R, as the other is below R.
    let floor = bits - 1 - tiles * TILE_BITS;

    let q = Modulus::new(machine, &q, floor);
    let base_q = q.residue(&input, &q.radix());
    let p = Modulus::new(machine, &p, floor);
    let radix_p = p.radix();
    let base_p = p.residue(&input, &radix_p);
    drop(input);
    let [root_p, root_q] = two_powers([(&p, &base_p), (&q, &base_q)], &primes, &exponents, 0);
    drop((base_p, base_q));

    let root_q = q.value(&root_q);
    let difference = p.subtract(&p.reduce(&root_p), &p.residue(&root_q, &radix_p));
    let multiple = machine.product(&p.multiply_reduced(&difference, &qinv), q.number());
    machine.add(&multiple, &machine.widen(&root_q, 2 * tiles))
}
