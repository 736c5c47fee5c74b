//! Makes an object from a template that holds all of it.

use crate::error::{ensure, explain, Result};
use crate::family::{self, Family};
use crate::new_secret::{self, Unasked};
use crate::object::{Material, Object};
use crate::schema::Class;
use crate::state::Access;
use crate::stored::fields_of;
use crate::template::Template;
use crate::{curve, keep, rules, token};
use cryptoki_sys::*;
use tinkey::token::Attributes;
use tinkey::{Certificate, Error, KeyType, Policy, PrivateKey, PublicKey};

/// The attributes that hold a private key's secrets. No object keeps them.
const SECRETS: [CK_ATTRIBUTE_TYPE; 7] = [
    CKA_VALUE,
    CKA_PRIVATE_EXPONENT,
    CKA_PRIME_1,
    CKA_PRIME_2,
    CKA_EXPONENT_1,
    CKA_EXPONENT_2,
    CKA_COEFFICIENT,
];

pub fn object(access: &Access, template: &Template<'_>) -> Result<CK_OBJECT_HANDLE> {
    let class = Class::of(template.number(CKA_CLASS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)?);
    let class = class.ok_or(CKR_ATTRIBUTE_VALUE_INVALID)?;
    let mut given = template.choices(class)?;
    access.check_choices(&given)?;
    let material = match class {
        Class::Private => {
            let object = private_key(access, &private_numbers(template)?, given)?;
            return template.check_rest(&object, &SECRETS).and_then(|()| keep::one(access, object));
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

/// The curve of a key, or `None` for RSA.
fn curve_of(template: &Template<'_>) -> Result<Option<KeyType>> {
    match template.number(CKA_KEY_TYPE)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? {
        CKK_RSA => Ok(None),
        family @ (CKK_EC | CKK_EC_EDWARDS | CKK_EC_MONTGOMERY) => {
            let key_type = curve::spelled(template.required(CKA_EC_PARAMS)?).map(KeyType::on);
            key_type
                .filter(|own| Family::of(own.kind()).number() == family)
                .map(Some)
                .ok_or(CKR_CURVE_NOT_SUPPORTED)
        }
        _ => Err(CKR_ATTRIBUTE_VALUE_INVALID),
    }
}

fn public_key(template: &Template<'_>) -> Result<PublicKey> {
    let key = match curve_of(template)? {
        None => PublicKey::from_rsa(
            template.required(CKA_MODULUS)?,
            template.required(CKA_PUBLIC_EXPONENT)?,
        )
        .ok(),
        Some(key_type) => curve::decode_point(key_type, template.required(CKA_EC_POINT)?),
    };
    key.ok_or(CKR_ATTRIBUTE_VALUE_INVALID)
}

fn private_numbers(template: &Template<'_>) -> Result<PrivateKey> {
    let private = match curve_of(template)? {
        None => {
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
        Some(key_type) => PrivateKey::from_scalar(key_type, template.required(CKA_VALUE)?),
    };
    private.map_err(blame_key)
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
