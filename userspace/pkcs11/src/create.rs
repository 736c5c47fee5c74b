//! Makes an object from a template that holds all of it.

use crate::error::{describe, ensure, explain, Result};
use crate::family::{self, Family};
use crate::new_secret::{self, Unasked};
use crate::object::{Material, Object};
use crate::schema::Class;
use crate::state::Access;
use crate::stored::fields_of;
use crate::template::Template;
use crate::{curve, keep, parameter_set, process, rules, token};
use cryptoki_sys::*;
use tinkey::token::Attributes;
use tinkey::{Certificate, Error, KeyType, Policy, PrivateKey, PublicKey};

/// The attributes that hold the secrets of RSA and of the curves. No object keeps them.
const SECRETS: [CK_ATTRIBUTE_TYPE; 7] = [
    CKA_VALUE,
    CKA_PRIVATE_EXPONENT,
    CKA_PRIME_1,
    CKA_PRIME_2,
    CKA_EXPONENT_1,
    CKA_EXPONENT_2,
    CKA_COEFFICIENT,
];
/// The same for ML-DSA and ML-KEM.
const LATTICE_SECRETS: [CK_ATTRIBUTE_TYPE; 2] = [CKA_SEED, CKA_VALUE];

/// What a template says of the type of its key. The size of an RSA key follows from its numbers.
enum Named {
    Rsa,
    Curve(KeyType),
    Lattice(KeyType),
}

pub fn object(access: &Access, template: &Template<'_>) -> Result<CK_OBJECT_HANDLE> {
    let class = Class::of(template.number(CKA_CLASS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)?);
    let class = class.ok_or(CKR_ATTRIBUTE_VALUE_INVALID)?;
    let mut given = template.choices(class)?;
    access.check_choices(&given)?;
    let material = match class {
        Class::Private => {
            let (private, used) = private_numbers(template)?;
            let object = private_key(access, &private, given)?;
            return template.check_rest(&object, used).and_then(|()| keep::one(access, object));
        }
        Class::Secret => return secret(access, template, given),
        Class::Public => Material::Public(public_key(template)?),
        Class::Certificate => {
            let der = template.required(CKA_VALUE)?;
            let certificate = Certificate::parse_all(der)
                .ok()
                .and_then(|all| all.into_iter().find(|own| own.as_der() == der));
            given = fields_of(&certificate.ok_or(CKR_ATTRIBUTE_VALUE_INVALID)?)
                .into_iter()
                .chain(given)
                .collect();
            Material::Certificate
        }
        Class::Data => Material::Data { sealed: None },
    };
    let object = Object::new(material, given);
    template.check_rest(&object, &[])?;
    keep::one(access, object)
}

fn secret(access: &Access, template: &Template<'_>, given: Attributes) -> Result<CK_OBJECT_HANDLE> {
    let key_type = template.number(CKA_KEY_TYPE)?.ok_or(CKR_TEMPLATE_INCOMPLETE)?;
    let value = template.required(CKA_VALUE)?;
    ensure(family::has_length(key_type, value.len()), CKR_ATTRIBUTE_VALUE_INVALID)?;
    let object = new_secret::from_bytes(access, key_type, value, given, Unasked::ProtectIfPossible);
    let invalid =
        |error| if error == CKR_KEY_SIZE_RANGE { CKR_ATTRIBUTE_VALUE_INVALID } else { error };
    new_secret::keep(access, template, object.map_err(invalid)?, CKA_VALUE)
}

fn named(template: &Template<'_>) -> Result<Named> {
    let lattice = |family| {
        parameter_set::key_type(family, template.number(CKA_PARAMETER_SET)?).map(Named::Lattice)
    };
    match template.number(CKA_KEY_TYPE)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? {
        CKK_RSA => Ok(Named::Rsa),
        CKK_ML_DSA => lattice(Family::MlDsa),
        CKK_ML_KEM => lattice(Family::MlKem),
        family @ (CKK_EC | CKK_EC_EDWARDS | CKK_EC_MONTGOMERY) => {
            let key_type = curve::spelled(template.required(CKA_EC_PARAMS)?).map(KeyType::on);
            key_type
                .filter(|own| Family::of(own.kind()).number() == family)
                .map(Named::Curve)
                .ok_or(CKR_CURVE_NOT_SUPPORTED)
        }
        _ => Err(CKR_ATTRIBUTE_VALUE_INVALID),
    }
}

fn public_key(template: &Template<'_>) -> Result<PublicKey> {
    let key = match named(template)? {
        Named::Rsa => PublicKey::from_rsa(
            template.required(CKA_MODULUS)?,
            template.required(CKA_PUBLIC_EXPONENT)?,
        )
        .ok(),
        Named::Curve(key_type) => curve::decode_point(key_type, template.required(CKA_EC_POINT)?),
        Named::Lattice(key_type) => {
            PublicKey::from_encoded(key_type, template.required(CKA_VALUE)?).ok()
        }
    };
    key.ok_or(CKR_ATTRIBUTE_VALUE_INVALID)
}

/// The key, and the attributes that may have held its secrets.
fn private_numbers(template: &Template<'_>) -> Result<(PrivateKey, &'static [CK_ATTRIBUTE_TYPE])> {
    let private = match named(template)? {
        Named::Lattice(key_type) => return Ok((from_seed(key_type, template)?, &LATTICE_SECRETS)),
        Named::Rsa => {
            let [n, e, d] = [CKA_MODULUS, CKA_PUBLIC_EXPONENT, CKA_PRIVATE_EXPONENT]
                .map(|kind| template.required(kind));
            let crt = || {
                Some([
                    template.bytes(CKA_PRIME_1)?,
                    template.bytes(CKA_PRIME_2)?,
                    template.bytes(CKA_COEFFICIENT)?,
                ])
            };
            ensure(template.bytes(CKA_VALUE).is_none(), CKR_ATTRIBUTE_TYPE_INVALID)?;
            PrivateKey::from_rsa(n?, e?, d?, crt())
        }
        Named::Curve(key_type) => PrivateKey::from_scalar(key_type, template.required(CKA_VALUE)?),
    };
    Ok((private.map_err(blame_key)?, &SECRETS))
}

/// Only the seed is kept. `CKA_VALUE` is the key that it expands to, and must agree if it is given.
fn from_seed(key_type: KeyType, template: &Template<'_>) -> Result<PrivateKey> {
    let Some(seed) = template.bytes(CKA_SEED) else {
        process::say(format_args!(
            "an {key_type} key needs its seed, CKA_SEED: tinkey keeps only that"
        ));
        return Err(CKR_TEMPLATE_INCOMPLETE);
    };
    let private = match template.bytes(CKA_VALUE) {
        Some(expanded) => PrivateKey::from_seed_and_expanded(key_type, seed, expanded),
        None => PrivateKey::from_seed(key_type, seed),
    };
    private.map_err(|error| {
        process::say(describe(&error));
        CKR_ATTRIBUTE_VALUE_INVALID
    })
}

/// Imports a private key, with the policy that `given` asks for.
pub fn private_key(access: &Access, private: &PrivateKey, mut given: Attributes) -> Result<Object> {
    let widest = private.policy(&Policy::new()).map_err(blame_key)?;
    let policy = rules::narrow(&mut given, &Attributes::new(), private.key_type(), &widest)?;
    let key = token::hsm(access.slot)?.import_with_policy(private, &policy).map_err(blame_key)?;
    Ok(Object::new(Material::Protected(key), given))
}

fn blame_key(error: Error) -> CK_RV {
    let is_the_key = matches!(error, Error::Import(_) | Error::PublicKey(_));
    let value = explain(error);
    if is_the_key {
        CKR_ATTRIBUTE_VALUE_INVALID
    } else {
        value
    }
}
