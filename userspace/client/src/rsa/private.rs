//! Checks an RSA private key, and lays it out as the import request wants it.

use crate::public_key::unsigned;
use crate::{ImportError, KeyType, PrivateKey};
use crypto_bigint::{BoxedUint, ConcatenatingMul, NonZero, Resize};
use der::{asn1::AnyRef, Decode};
use pkcs1::{OtherPrimeInfo, RsaPrivateKeyRef, UintRef};
use tinkey_core::key::Algorithm;
use tinkey_core::rsa::{PublicKey, BITS, MAX_PUBLIC_LEN};
use zeroize::Zeroizing;

type Number = Zeroizing<BoxedUint>;

/// Takes PKCS#1's RSAPrivateKey.
pub fn parse(der: &[u8]) -> Result<PrivateKey, ImportError> {
    lay_out(&decode(der).ok_or(ImportError::Malformed("it is not a valid RSAPrivateKey"))?)
}

fn decode(der: &[u8]) -> Option<RsaPrivateKeyRef<'_>> {
    let fields = Vec::<AnyRef<'_>>::from_der(der).ok()?;
    let (version, fields) = fields.split_first()?;
    let (numbers, rest) = fields.split_at_checked(8)?;
    let [modulus, public_exponent, private_exponent, prime1, prime2, exponent1, exponent2, coefficient] =
        unsigned(numbers)?;
    let other_prime_infos = match (version.decode_as::<u8>().ok()?, rest) {
        (0, []) => None,
        (1, [others]) => {
            let others =
                others.decode_as::<Vec<Vec<AnyRef<'_>>>>().ok()?.into_iter().map(|other| {
                    let [prime, exponent, coefficient] = unsigned(&other)?;
                    Some(OtherPrimeInfo { prime, exponent, coefficient })
                });
            Some(others.collect::<Option<_>>()?)
        }
        _ => return None,
    };
    Some(RsaPrivateKeyRef {
        modulus,
        public_exponent,
        private_exponent,
        prime1,
        prime2,
        exponent1,
        exponent2,
        coefficient,
        other_prime_infos,
    })
}

/// Takes n, e, d, p, q and qinv, in big-endian, and works out the CRT exponents.
pub fn from_parts(parts: [&[u8]; 6]) -> Result<PrivateKey, ImportError> {
    let [n, e, d, p, q, qinv] = parts;
    check_size(n)?;
    if parts.iter().any(|part| part.len() > n.len()) {
        return Err(ImportError::Inconsistent(TOO_LONG));
    }
    let number = |part| Number::new(BoxedUint::from_be_slice_truncated(part, 8 * n.len() as u32));
    let [dp, dq] = [p, q].map(|prime| {
        let order = NonZero::new(number(prime).wrapping_sub(BoxedUint::one())).into_option();
        let exponent = order.map(|order| Number::new(number(d).rem(&*Zeroizing::new(order))));
        Zeroizing::new(exponent.map_or([0].into(), |exponent| exponent.to_be_bytes()))
    });
    let uint = |part| UintRef::new(part).map_err(|_| ImportError::Inconsistent(TOO_LONG));
    lay_out(&RsaPrivateKeyRef {
        modulus: uint(n)?,
        public_exponent: uint(e)?,
        private_exponent: uint(d)?,
        prime1: uint(p)?,
        prime2: uint(q)?,
        exponent1: uint(&dp)?,
        exponent2: uint(&dq)?,
        coefficient: uint(qinv)?,
        other_prime_infos: None,
    })
}

fn check_size(modulus: &[u8]) -> Result<(), ImportError> {
    let bits = BoxedUint::from_be_slice_vartime(modulus).bit_width() as usize;
    BITS.contains(&bits).then_some(()).ok_or(ImportError::RsaSize(bits))
}

fn lay_out(key: &RsaPrivateKeyRef<'_>) -> Result<PrivateKey, ImportError> {
    check_size(key.modulus.as_bytes())?;
    let mut buffer = [0; MAX_PUBLIC_LEN];
    let public =
        PublicKey::encode(&mut buffer, key.modulus.as_bytes(), key.public_exponent.as_bytes())
            .map_err(|_| ImportError::Inconsistent("n and e must be odd, with 1 < e < n"))?;
    check(key).map_err(ImportError::Inconsistent)?;

    let crt = [key.prime1, key.prime2, key.exponent1, key.exponent2, key.coefficient];
    let splits = key.other_prime_infos.is_none()
        && crt.iter().all(|part| part.as_bytes().len() <= public.prime_width());
    let (algorithm, private) = if splits {
        (Algorithm::RsaCrt, little_endian(&crt, public.prime_width()))
    } else {
        (Algorithm::RsaPlain, little_endian(&[key.private_exponent], public.modulus_width()))
    };
    let key_type = KeyType::Rsa { bits: public.bits() };
    Ok(PrivateKey::new(key_type, [&[algorithm as u8], public.as_bytes()].concat(), private))
}

fn little_endian(parts: &[UintRef<'_>], width: usize) -> Zeroizing<Vec<u8>> {
    let mut bytes = Zeroizing::new(vec![0; parts.len() * width]);
    for (field, part) in bytes.chunks_mut(width).zip(parts) {
        field.iter_mut().zip(part.as_bytes().iter().rev()).for_each(|(to, from)| *to = *from);
    }
    bytes
}

/// The relations of RFC 8017, section 3.2. A factor that is not prime fails the backend's trial.
fn check(key: &RsaPrivateKeyRef<'_>) -> Result<(), &'static str> {
    let number = |part: UintRef<'_>| {
        BoxedUint::from_be_slice(part.as_bytes(), 8 * key.modulus.as_bytes().len() as u32)
            .map(Number::new)
            .map_err(|_| TOO_LONG)
    };
    let (n, e, d) =
        (number(key.modulus)?, number(key.public_exponent)?, number(key.private_exponent)?);
    let ed = Number::new(e.concatenating_mul(&*d));
    let one = BoxedUint::one();

    // In this order, each coefficient is the inverse of the product of the primes before it.
    let first =
        [(key.prime2, key.exponent2, None), (key.prime1, key.exponent1, Some(key.coefficient))];
    let others = key.other_prime_infos.iter().flatten();
    let others = others.map(|other| (other.prime, other.exponent, Some(other.coefficient)));

    let mut product = Number::new(one.clone());
    for (prime, exponent, coefficient) in first.into_iter().chain(others) {
        let prime = number(prime)?;
        let order = Number::new(prime.wrapping_sub(&one));
        let next = Number::new(prime.concatenating_mul(&*product));
        ensure(*prime > one && is(&n, &next, &BoxedUint::zero()), NOT_THE_PRODUCT)?;
        ensure(is(&ed, &order, &one), "d is not the inverse of e")?;
        ensure(is(&d, &order, &*number(exponent)?), "a CRT exponent does not follow from d")?;
        if let Some(coefficient) = coefficient {
            let coefficient = number(coefficient)?;
            let unit = Number::new(coefficient.concatenating_mul(&*product));
            ensure(*coefficient < *prime && is(&unit, &prime, &one), "a CRT coefficient is wrong")?;
        }
        // It divides n, so it fits.
        product = Number::new((&*next).resize_unchecked(n.bits_precision()));
    }
    ensure(*product == *n, NOT_THE_PRODUCT)
}

const TOO_LONG: &str = "one of them is longer than the modulus";
const NOT_THE_PRODUCT: &str = "the modulus is not the product of the primes";

/// Whether `value` leaves `remainder` when divided by `divisor`.
fn is(value: &BoxedUint, divisor: &BoxedUint, remainder: &BoxedUint) -> bool {
    let divisor = NonZero::new(divisor.clone()).into_option().map(Zeroizing::new);
    divisor.is_some_and(|divisor| *Number::new(value.rem(&*divisor)) == *remainder)
}

fn ensure(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}
