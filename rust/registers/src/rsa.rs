//! The RSA private operation, and its check.

use crate::layout::{TILE_BITS, TILE_BYTES};
use crate::machine::Machine;
use crate::modulus::Modulus;
use crate::sealed::Sealed;
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::rsa::MAX_MODULUS_LEN;
use tinkey_core::Error;

/// Wraps a plaintext key.
pub(crate) fn import(
    machine: &Machine<'_>,
    public: &Public<'_>,
    private: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    machine.import(private)?;
    wrap_and_try(machine, public, output).map_err(|error| match error {
        Error::Fault => Error::InconsistentKey,
        other => other,
    })
}

/// Wraps the machine's private part, and makes sure that the wrapped key works.
pub(crate) fn wrap_and_try(
    machine: &Machine<'_>,
    public: &Public<'_>,
    output: &mut [u8],
) -> Result<usize, Error> {
    let wrapped = machine.wrap(public, output)?;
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

/// Computes the root of `input`, checks it with the public key, and only then lets it out: one
/// faulty result in RAM would factor the modulus.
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
        _ => {
            let [base] = n.residues([&machine.number(tiles, input)]);
            n.value(&n.power(&base, &private, 0))
        }
    };
    let root = root.piece(0, tiles);

    // The input is sealed anew, so that a fault in the first copy cannot pass the check as well.
    let [residue] = n.residues([&root]);
    let power = n.value(&n.public_power(&residue, public.exponent()));
    if !machine.declassify_is_zero(&machine.subtract(&power, &machine.number(tiles, input)))? {
        return Err(Error::Fault);
    }
    output.map_or(Ok(()), |output| machine.declassify(&root, &n.value(&residue), output))
}

/// The root by Garner's formula: `m_q + q ((m_p - m_q) qinv mod p)`.
fn crt_root<'m>(
    machine: &'m Machine<'_>,
    private: &Sealed<'_>,
    bits: usize,
    input: &[u8],
) -> Sealed<'m> {
    let tiles = private.tiles() / 5;
    let [p, q, dp, dq, qinv] = [0, 1, 2, 3, 4].map(|index| private.piece(index, tiles));
    let input = machine.number(2 * tiles, input);
    // Each prime is above n / R, as the other is below R.
    let floor = bits - 1 - tiles * TILE_BITS;

    let root_q = {
        let q = Modulus::new(machine, &q, floor);
        let [base] = q.residues([&input]);
        q.value(&q.power(&base, &dq, 0))
    };
    let p = Modulus::new(machine, &p, floor);
    let [base, subtrahend] = p.residues([&input, &root_q]);
    let difference = p.subtract(&p.reduce(&p.power(&base, &dp, 0)), &subtrahend);
    let multiple = machine.product(&p.multiply_reduced(&difference, &qinv), &q);
    machine.add(&multiple, &machine.widen(&root_q, 2 * tiles))
}
