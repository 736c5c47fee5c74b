//! `CK_MECHANISM` and the structures that it points to.

use super::memory::slice;
use crate::error::{ensure, Result};
use crate::mechanism::{self, Mechanism, Method, Parameters};
use cryptoki_sys::*;

const INVALID: CK_RV = CKR_MECHANISM_PARAM_INVALID;

/// # Safety
///
/// The contract, for `given` and for each pointer that it leads to, during `'a`.
pub unsafe fn read<'a>(given: *const CK_MECHANISM) -> Result<(&'static Mechanism, Parameters<'a>)> {
    // SAFETY: the contract.
    let given = unsafe { given.as_ref() }.ok_or(CKR_ARGUMENTS_BAD)?;
    let mechanism = mechanism::find(given.mechanism)?;
    let parameters = match mechanism.method {
        Method::Pss => {
            // SAFETY: the contract.
            let pss: CK_RSA_PKCS_PSS_PARAMS = unsafe { structure(given) }?;
            let (hash, mask_hash) = mechanism::hashes(pss.hashAlg, pss.mgf)?;
            ensure(hash == mask_hash, INVALID)?;
            Parameters::Pss { hash, salt_len: pss.sLen as usize }
        }
        Method::Oaep => {
            // SAFETY: the contract.
            let oaep: CK_RSA_PKCS_OAEP_PARAMS = unsafe { structure(given) }?;
            // SAFETY: the contract.
            let label = unsafe { slice(oaep.pSourceData.cast(), oaep.ulSourceDataLen) };
            let label = label.or(Err(INVALID))?;
            // Some clients name no source for an empty label.
            ensure(oaep.source == CKZ_DATA_SPECIFIED || label.is_empty(), INVALID)?;
            let (hash, mask_hash) = mechanism::hashes(oaep.hashAlg, oaep.mgf)?;
            Parameters::Oaep { hash, mask_hash, label }
        }
        Method::Ecdh => {
            // SAFETY: the contract.
            let ecdh: CK_ECDH1_DERIVE_PARAMS = unsafe { structure(given) }?;
            ensure(ecdh.kdf == CKD_NULL && ecdh.ulSharedDataLen == 0, INVALID)?;
            // SAFETY: the contract.
            let peer = unsafe { slice(ecdh.pPublicData, ecdh.ulPublicDataLen) };
            Parameters::Ecdh { peer: peer.or(Err(INVALID))? }
        }
        Method::Eddsa if given.ulParameterLen == 0 => Parameters::None,
        Method::Eddsa => {
            // SAFETY: the contract.
            let eddsa: CK_EDDSA_PARAMS = unsafe { structure(given) }?;
            ensure(eddsa.phFlag == CK_FALSE && eddsa.ulContextDataLen == 0, INVALID)?;
            Parameters::None
        }
        Method::Pkcs1 | Method::RawRsa | Method::Ecdsa | Method::Digest | Method::Generate(_) => {
            ensure(given.ulParameterLen == 0, INVALID)?;
            Parameters::None
        }
    };
    Ok((mechanism, parameters))
}

/// # Safety
///
/// The contract, and all bytes must be valid for a `T`.
unsafe fn structure<T: Copy>(given: &CK_MECHANISM) -> Result<T> {
    let whole = given.ulParameterLen as usize == size_of::<T>();
    ensure(whole && !given.pParameter.is_null(), INVALID)?;
    // SAFETY: the caller vouches for as many bytes as a `T` has.
    Ok(unsafe { given.pParameter.cast::<T>().read_unaligned() })
}
