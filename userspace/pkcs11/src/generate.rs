//! New keys, for the store or for a session.

use crate::error::{ensure, explain, Result};
use crate::family::{self, Family};
use crate::mechanism::{Mechanism, Method};
use crate::object::{history, Material, Object};
use crate::schema::{flag, Class};
use crate::state::Access;
use crate::template::Template;
use crate::{curve, keep, new_secret, parameter_set, rules, token};
use cryptoki_sys::*;
use tinkey::KeyType;
use tinkey_core::rsa::{GENERATED_EXPONENT, TRIAL_BITS};
use tinkey_core::secret::Secret;

/// The handle of a new secret key.
pub fn secret(
    access: &Access,
    mechanism: &Mechanism,
    template: &Template<'_>,
) -> Result<CK_OBJECT_HANDLE> {
    let Method::Generate(made @ (Family::Aes | Family::Generic)) = mechanism.method else {
        return Err(CKR_MECHANISM_INVALID);
    };
    let given = template.choices(Class::Secret)?;
    access.check_choices(&given)?;
    let key_type = template.number(CKA_KEY_TYPE)?.unwrap_or(made.number());
    let is_made = family::mechanisms_type(key_type).is_some_and(|own| mechanism.makes(own));
    ensure(is_made, CKR_TEMPLATE_INCONSISTENT)?;
    let len = template.number(CKA_VALUE_LEN)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? as usize;
    let fits = family::has_length(key_type, len) && Secret::Hmac.lengths().contains(&len);
    ensure(fits, CKR_KEY_SIZE_RANGE)?;
    let object = new_secret::generate(access, mechanism.kind, key_type, len, given)?;
    new_secret::keep(access, template, object, CKA_VALUE_LEN)
}

/// The handles of the new private and public key.
pub fn key_pair(
    access: &Access,
    mechanism: &Mechanism,
    private_template: &Template<'_>,
    public_template: &Template<'_>,
) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let (mut private, mut public) =
        (private_template.choices(Class::Private)?, public_template.choices(Class::Public)?);
    // What only one template says of these holds for both halves. An empty label or ID says nothing.
    for kind in [CKA_TOKEN, CKA_LABEL, CKA_ID] {
        let [ours, theirs] = [&mut private, &mut public]
            .map(|half| half.remove(&kind).filter(|value| !value.is_empty()));
        private.extend(ours.clone().or(theirs.clone()).map(|value| (kind, value)));
        public.extend(theirs.or(ours).map(|value| (kind, value)));
    }
    access.check_choices(&private).and(access.check_choices(&public))?;

    let both = Template([&public_template.0[..], &private_template.0].concat());
    let key_type = key_type(mechanism, &both, private.get(&CKA_TOKEN) == Some(&flag(true)))?;
    let policy = rules::take_policy(&mut private, key_type)?;
    let key =
        token::hsm(access.slot)?.generate_any_size(key_type, &policy, None).map_err(explain)?;

    let public = Object {
        implied: history(&key),
        ..Object::new(Material::Public(key.public_key().clone()), public)
    };
    let private = Object::new(Material::Protected(key), private);
    private_template.check_rest(&private, &[]).and(public_template.check_rest(&public, &[]))?;
    keep::pair(access, private, public)
}

/// The type of key that the mechanism and the template ask for.
fn key_type(mechanism: &Mechanism, template: &Template<'_>, is_kept: bool) -> Result<KeyType> {
    let Method::Generate(family) = mechanism.method else { return Err(CKR_MECHANISM_INVALID) };
    match family {
        Family::Aes | Family::Generic => Err(CKR_MECHANISM_INVALID),
        Family::Rsa => rsa_type(template, is_kept),
        Family::MlDsa | Family::MlKem => {
            parameter_set::key_type(family, template.number(CKA_PARAMETER_SET)?)
        }
        Family::Ec | Family::Edwards | Family::Montgomery => {
            let key_type = curve::spelled(template.required(CKA_EC_PARAMS)?).map(KeyType::on);
            key_type.filter(|key| Family::of(key.kind()) == family).ok_or(CKR_CURVE_NOT_SUPPORTED)
        }
    }
}

fn rsa_type(template: &Template<'_>, is_kept: bool) -> Result<KeyType> {
    if let Some(exponent) = template.bytes(CKA_PUBLIC_EXPONENT) {
        let shift_in = |number: u32, &byte| Some(number.checked_mul(256)? | u32::from(byte));
        let exponent = exponent.iter().try_fold(0, shift_in);
        ensure(exponent == Some(GENERATED_EXPONENT), CKR_ATTRIBUTE_VALUE_INVALID)?;
    }
    let bits = template.number(CKA_MODULUS_BITS)?.ok_or(CKR_TEMPLATE_INCOMPLETE)? as usize;
    let key_type = KeyType::Rsa { bits };
    let is_offered = KeyType::GENERATED.contains(&key_type) || bits == TRIAL_BITS && !is_kept;
    is_offered.then_some(key_type).ok_or(CKR_KEY_SIZE_RANGE)
}
