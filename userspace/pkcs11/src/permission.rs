//! The attributes that say what a private or a secret key may be used for.

use crate::mechanism;
use crate::schema::flag;
use cryptoki_sys::*;
use tinkey::token::Attributes;
use tinkey::{KeyType, Use};

/// One such attribute. PKCS#11 has more of them than a policy has uses, so two may need the same use.
/// The module cannot tell those two apart, and only this library does.
pub struct Permission {
    pub kind: CK_ATTRIBUTE_TYPE,
    /// The flag of the mechanisms that it allows.
    pub purpose: CK_FLAGS,
    pub needs: Use,
    /// The attribute whose value it has, unless it is given itself.
    follows: CK_ATTRIBUTE_TYPE,
}

const OF_PRIVATE_KEYS: &[Permission] = &[
    own(CKA_SIGN, CKF_SIGN, Use::Sign),
    own(CKA_DECRYPT, CKF_DECRYPT, Use::Decrypt),
    Permission { follows: CKA_DECRYPT, ..own(CKA_UNWRAP, CKF_UNWRAP, Use::Decrypt) },
    own(CKA_DERIVE, CKF_DERIVE, Use::Derive),
    own(CKA_DECAPSULATE, CKF_DECAPSULATE, Use::Derive),
];

const OF_SECRET_KEYS: &[Permission] = &[
    own(CKA_ENCRYPT, CKF_ENCRYPT, Use::Encrypt),
    Permission { follows: CKA_ENCRYPT, ..own(CKA_DERIVE, CKF_DERIVE, Use::Encrypt) },
    own(CKA_DECRYPT, CKF_DECRYPT, Use::Decrypt),
    own(CKA_SIGN, CKF_SIGN, Use::Mac),
    Permission { follows: CKA_SIGN, ..own(CKA_VERIFY, CKF_VERIFY, Use::Mac) },
    own(CKA_WRAP, CKF_WRAP, Use::Wrap),
    own(CKA_UNWRAP, CKF_UNWRAP, Use::Unwrap),
];

const fn own(kind: CK_ATTRIBUTE_TYPE, purpose: CK_FLAGS, needs: Use) -> Permission {
    Permission { kind, purpose, needs, follows: kind }
}

/// Those that mean something for keys of this type. Any other just keeps what it was given.
pub fn all(key_type: KeyType) -> impl Iterator<Item = &'static Permission> {
    table(key_type).iter().filter(move |own| mechanism::serves(key_type, own.purpose))
}

/// The one of [`all`] that is this attribute.
pub fn find(key_type: KeyType, kind: CK_ATTRIBUTE_TYPE) -> Option<&'static Permission> {
    table(key_type).iter().find(|own| own.kind == kind && mechanism::serves(key_type, own.purpose))
}

/// The attribute that allows a key of any class the mechanisms with the flag `purpose`.
pub fn attribute_for(purpose: CK_FLAGS) -> Option<CK_ATTRIBUTE_TYPE> {
    let of_policy = OF_SECRET_KEYS.iter().chain(OF_PRIVATE_KEYS).find(|own| own.purpose == purpose);
    // Only public keys encapsulate, and they have no policy.
    of_policy.map(|own| own.kind).or((purpose == CKF_ENCAPSULATE).then_some(CKA_ENCAPSULATE))
}

/// Whether this attribute may take its value from another.
pub fn may_follow(kind: CK_ATTRIBUTE_TYPE) -> bool {
    OF_PRIVATE_KEYS.iter().chain(OF_SECRET_KEYS).any(|own| own.kind == kind && own.follows != kind)
}

fn table(key_type: KeyType) -> &'static [Permission] {
    if key_type.is_secret() {
        OF_SECRET_KEYS
    } else {
        OF_PRIVATE_KEYS
    }
}

impl Permission {
    /// What `given` says of it, if anything.
    pub fn chosen(&self, given: &Attributes) -> Option<bool> {
        given.get(&self.kind).or(given.get(&self.follows)).map(|value| *value == flag(true))
    }
}
