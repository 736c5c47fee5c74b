//! Recognises a curve that is given by its numbers, as SEC 1's SpecifiedECDomain.
//!
//! Every number must be the curve's own. With another base point, anyone could choose a private key
//! for a public key that is not theirs.

use crypto_bigint::BoxedUint;
use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Tag, Tagged};
use tinkey_core::curve::{Curve, UNCOMPRESSED};
use tinkey_core::descriptor::{CoefficientA, Shape};

const PRIME_FIELD: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.1.1");
const BINARY_FIELD: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.1.2");
const PENTANOMIAL_BASIS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.1.2.3.3");

/// Whether `parameters` are those of `curve`. The seed that a curve was drawn from is passed over.
pub fn describe(parameters: AnyRef<'_>, curve: Curve) -> bool {
    compare(parameters, curve) == Some(true)
}

fn compare(parameters: AnyRef<'_>, curve: Curve) -> Option<bool> {
    let own = curve.parameters();
    let all = fields(parameters)?;
    let [_version, field, equation, base, order, optional @ ..] = &all[..] else { return None };
    let [kind, field] = *fields(*field)?.first_chunk()?;
    let kind = kind.decode_as::<ObjectIdentifier>().ok()?;
    let [a, b] = *fields(*equation)?.first_chunk()?;
    let (is_same_field, own_a, own_cofactor) = match own.shape {
        Shape::Weierstrass(a) => {
            let prime = BoxedUint::from_be_slice_vartime(own.field_size);
            let a = match a {
                CoefficientA::MinusThree => prime.wrapping_sub(BoxedUint::from(3u8)).to_be_bytes(),
                CoefficientA::Zero => [0].into(),
            };
            (kind == PRIME_FIELD && is(field, own.field_size), a, 1)
        }
        Shape::Koblitz163 => (kind == BINARY_FIELD && is_field_of_k163(field)?, [1].into(), 2),
        Shape::Edwards25519 | Shape::Montgomery25519 => return None,
    };
    let cofactor = optional.first().filter(|field| field.tag() == Tag::Integer);
    Some(
        is_same_field
            && is(a, &own_a)
            && is(b, own.coefficient)
            && is_point(base.value(), own.base)
            && is(*order, own.order)
            && cofactor.is_none_or(|cofactor| is(*cofactor, &[own_cofactor])),
    )
}

/// K-163's field is that of the polynomial x^163 + x^7 + x^6 + x^3 + 1.
fn is_field_of_k163(field: AnyRef<'_>) -> Option<bool> {
    let [degree, basis, powers] = *fields(field)?.first_chunk()?;
    let (basis, powers) = (basis.decode_as().ok(), powers.decode_as::<Vec<u8>>().ok());
    Some(is(degree, &[163]) && basis == Some(PENTANOMIAL_BASIS) && powers == Some(vec![3, 6, 7]))
}

/// Whether `bytes` are this base point, in SEC 1's uncompressed, compressed or hybrid form.
fn is_point(bytes: &[u8], [x, y]: [&[u8]; 2]) -> bool {
    // On K-163 the form takes the low bit of y / x instead, which is the same for its base point.
    let bit = y[y.len() - 1] & 1;
    let forms = [(UNCOMPRESSED, y), (2 | bit, &[]), (6 | bit, y)];
    forms.iter().any(|&(form, y)| bytes == [&[form], x, y].concat())
}

/// Whether `field` holds this big-endian number, however many zeros lead either.
fn is(field: AnyRef<'_>, number: &[u8]) -> bool {
    let [given, own] =
        [field.value(), number].map(|bytes| bytes.iter().skip_while(|&&byte| byte == 0));
    given.eq(own)
}

fn fields(sequence: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    sequence.decode_as().ok()
}
