//! How PKCS#11 names the parameter sets of ML-DSA and ML-KEM.

use crate::error::Result;
use crate::family::Family;
use cryptoki_sys::*;
use tinkey::KeyType;
use tinkey_core::lattice::Lattice;

/// The value of `CKA_PARAMETER_SET`. Each of the two families counts from one.
pub fn number(lattice: Lattice) -> CK_ULONG {
    match lattice {
        Lattice::MlDsa44 => CKP_ML_DSA_44,
        Lattice::MlDsa65 => CKP_ML_DSA_65,
        Lattice::MlDsa87 => CKP_ML_DSA_87,
        Lattice::MlKem768 => CKP_ML_KEM_768,
        Lattice::MlKem1024 => CKP_ML_KEM_1024,
    }
}

/// The type of key that a template's `CKA_PARAMETER_SET` means in this family.
pub fn key_type(family: Family, given: Option<CK_ULONG>) -> Result<KeyType> {
    let given = given.ok_or(CKR_TEMPLATE_INCOMPLETE)?;
    let mut numbered =
        Lattice::ALL.into_iter().filter(|&own| number(own) == given).map(KeyType::of_lattice);
    numbered.find(|own| Family::of(own.kind()) == family).ok_or(CKR_PARAMETER_SET_NOT_SUPPORTED)
}
