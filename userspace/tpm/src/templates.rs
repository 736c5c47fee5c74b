//! The public parts of the two keys. They belong to the stored format: after any change here, the
//! TPM refuses the keys that were enrolled before it.

use tss_esapi::attributes::ObjectAttributesBuilder;
use tss_esapi::interface_types::algorithm::HashingAlgorithm;
use tss_esapi::interface_types::ecc::EccCurve;
use tss_esapi::structures::{
    Digest, EccPoint, EccScheme, KeyDerivationFunctionScheme, Public, PublicEccParameters,
    SymmetricDefinitionObject,
};
use tss_esapi::Result;

/// A storage key. The TPM derives the same one from this each time, until it is cleared.
pub fn parent() -> Result<Public> {
    let attributes =
        bound_to_tpm().with_restricted(true).with_user_with_auth(true).with_no_da(true);
    Ok(Public::Ecc {
        object_attributes: attributes.build()?,
        name_hashing_algorithm: HashingAlgorithm::Sha256,
        auth_policy: Digest::default(),
        parameters: p256(SymmetricDefinitionObject::AES_128_CFB),
        unique: EccPoint::default(),
    })
}

/// The key for ECDH. Neither a user nor an administrator gets at it but through `policy`.
///
/// A key without a PIN is exempt from the lockout, so that wrong guesses at other keys cannot keep
/// the machine from unlocking.
pub fn key(policy: &[u8; 32], has_pin: bool, point: EccPoint) -> Result<Public> {
    let attributes =
        bound_to_tpm().with_user_with_auth(false).with_admin_with_policy(true).with_no_da(!has_pin);
    Ok(Public::Ecc {
        object_attributes: attributes.build()?,
        name_hashing_algorithm: HashingAlgorithm::Sha256,
        auth_policy: policy[..].try_into()?,
        parameters: p256(SymmetricDefinitionObject::Null),
        unique: point,
    })
}

/// A decryption key that the TPM draws itself, and that no command can move out of it.
fn bound_to_tpm() -> ObjectAttributesBuilder {
    ObjectAttributesBuilder::new()
        .with_decrypt(true)
        .with_sensitive_data_origin(true)
        .with_fixed_tpm(true)
        .with_fixed_parent(true)
}

fn p256(for_children: SymmetricDefinitionObject) -> PublicEccParameters {
    let no_kdf = KeyDerivationFunctionScheme::Null;
    PublicEccParameters::new(for_children, EccScheme::Null, EccCurve::NistP256, no_kdf)
}
