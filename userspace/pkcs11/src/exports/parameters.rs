//! `CK_MECHANISM` and the structures that it points to.

use super::memory::slice;
use crate::error::{ensure, Result};
use crate::mechanism::{self, Chaining, Mechanism, Method, Parameters, Signed};
use crate::prehash;
use cryptoki_sys::*;
use tinkey::{Counter, Gcm, KeyWrap, Mode, Mu, Oaep};

const INVALID: CK_RV = CKR_MECHANISM_PARAM_INVALID;
/// The fewest bytes that a tag can be cut to. GCM has the same limit.
const SHORTEST_TAG: usize = 4;

/// `CK_GCM_PARAMS` as the text of PKCS#11 2.40 has it. Its header file added `ulIvBits`.
#[repr(C)]
#[derive(Clone, Copy)]
struct ShortGcmParams {
    iv: *mut CK_BYTE,
    iv_len: CK_ULONG,
    aad: *mut CK_BYTE,
    aad_len: CK_ULONG,
    tag_bits: CK_ULONG,
}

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
        // SAFETY: the contract.
        Method::Oaep => Parameters::Oaep(unsafe { oaep(structure(given)?) }?),
        Method::RsaAes => {
            // SAFETY: the contract.
            let both: CK_RSA_AES_KEY_WRAP_PARAMS = unsafe { structure(given) }?;
            ensure(
                [128, 192, 256].contains(&both.ulAESKeyBits) && !both.pOAEPParams.is_null(),
                INVALID,
            )?;
            // SAFETY: the contract.
            let oaep = unsafe { oaep(both.pOAEPParams.read_unaligned()) }?;
            Parameters::RsaAes { aes_len: both.ulAESKeyBits as usize / 8, oaep }
        }
        Method::Aes(chaining) => {
            // SAFETY: the contract.
            let mode = unsafe { mode(chaining, given) }?;
            mode.ciphertext_len(0).or(Err(INVALID))?;
            Parameters::Aes(mode)
        }
        Method::EcbData => {
            // SAFETY: the contract.
            let string: CK_KEY_DERIVATION_STRING_DATA = unsafe { structure(given) }?;
            // SAFETY: the contract.
            let data = unsafe { bytes(string.pData, string.ulLen) }?;
            Parameters::Data { mode: Mode::Ecb, data }
        }
        Method::CbcData => {
            // SAFETY: the contract.
            let cbc: CK_AES_CBC_ENCRYPT_DATA_PARAMS = unsafe { structure(given) }?;
            // SAFETY: the contract.
            let data = unsafe { bytes(cbc.pData, cbc.length) }?;
            Parameters::Data { mode: Mode::Cbc(cbc.iv), data }
        }
        Method::AesWrap { is_padded } => {
            Parameters::KeyWrap(match (is_padded, given.ulParameterLen) {
                (false, 0) => KeyWrap::RFC_3394,
                (true, 0) => KeyWrap::RFC_5649,
                // SAFETY: the contract.
                (false, _) => KeyWrap::Plain(unsafe { structure(given) }?),
                // SAFETY: the contract.
                (true, _) => KeyWrap::Padded(unsafe { structure(given) }?),
            })
        }
        Method::Tag { mac, full_len, is_general } => {
            ensure(is_general || given.ulParameterLen == 0, INVALID)?;
            // SAFETY: the contract.
            let asked = is_general.then(|| unsafe { structure::<CK_MAC_GENERAL_PARAMS>(given) });
            let tag_len = asked.transpose()?.map_or(full_len, |len| len as usize);
            ensure((SHORTEST_TAG..=full_len).contains(&tag_len), INVALID)?;
            Parameters::Mac { mac, tag_len }
        }
        Method::Ecdh => {
            // SAFETY: the contract.
            let ecdh: CK_ECDH1_DERIVE_PARAMS = unsafe { structure(given) }?;
            ensure(ecdh.kdf == CKD_NULL && ecdh.ulSharedDataLen == 0, INVALID)?;
            // SAFETY: the contract.
            Parameters::Ecdh { peer: unsafe { bytes(ecdh.pPublicData, ecdh.ulPublicDataLen) }? }
        }
        Method::Eddsa if given.ulParameterLen == 0 => Parameters::None,
        Method::Eddsa => {
            // SAFETY: the contract.
            let eddsa: CK_EDDSA_PARAMS = unsafe { structure(given) }?;
            ensure(eddsa.phFlag == CK_FALSE && eddsa.ulContextDataLen == 0, INVALID)?;
            Parameters::None
        }
        // SAFETY: the contract.
        Method::MlDsa => unsafe { ml_dsa(Signed::Message, optional_context(given)?) }?,
        Method::HashMlDsa(Some(hash)) => {
            let signed = Signed::HashOfMessage(prehash::find(hash)?);
            // SAFETY: the contract.
            unsafe { ml_dsa(signed, optional_context(given)?) }?
        }
        Method::HashMlDsa(None) => {
            // SAFETY: the contract.
            let CK_HASH_SIGN_ADDITIONAL_CONTEXT { hedgeVariant, pContext, ulContextLen, hash } =
                unsafe { structure(given) }?;
            let context = CK_SIGN_ADDITIONAL_CONTEXT { hedgeVariant, pContext, ulContextLen };
            // SAFETY: the contract.
            unsafe { ml_dsa(Signed::Digest(prehash::find(hash)?), context) }?
        }
        Method::Pkcs1
        | Method::RawRsa
        | Method::Ecdsa
        | Method::MlKem
        | Method::Digest
        | Method::Generate(_) => {
            ensure(given.ulParameterLen == 0, INVALID)?;
            Parameters::None
        }
    };
    Ok((mechanism, parameters))
}

/// # Safety
///
/// The contract.
unsafe fn optional_context(given: &CK_MECHANISM) -> Result<CK_SIGN_ADDITIONAL_CONTEXT> {
    if given.ulParameterLen == 0 {
        return Ok(CK_SIGN_ADDITIONAL_CONTEXT {
            hedgeVariant: CKH_HEDGE_PREFERRED,
            ..Default::default()
        });
    }
    // SAFETY: the contract.
    unsafe { structure(given) }
}

/// # Safety
///
/// The contract, during `'a`.
unsafe fn ml_dsa<'a>(signed: Signed, given: CK_SIGN_ADDITIONAL_CONTEXT) -> Result<Parameters<'a>> {
    ensure(given.ulContextLen as usize <= Mu::MAX_CONTEXT_LEN, INVALID)?;
    // SAFETY: the contract.
    let context = unsafe { bytes(given.pContext, given.ulContextLen) }?;
    let may_hedge = matches!(given.hedgeVariant, CKH_HEDGE_PREFERRED | CKH_HEDGE_REQUIRED);
    Ok(Parameters::MlDsa { signed, context, may_hedge })
}

/// # Safety
///
/// The contract.
unsafe fn oaep(given: CK_RSA_PKCS_OAEP_PARAMS) -> Result<Oaep> {
    // SAFETY: the contract.
    let label = unsafe { bytes(given.pSourceData.cast(), given.ulSourceDataLen) }?;
    // Some clients name no source for an empty label.
    ensure(given.source == CKZ_DATA_SPECIFIED || label.is_empty(), INVALID)?;
    let (hash, mask_hash) = mechanism::hashes(given.hashAlg, given.mgf)?;
    Ok(Oaep::new(hash).with_mask_hash(mask_hash).with_label(label))
}

/// # Safety
///
/// The contract, during `'a`.
unsafe fn mode<'a>(chaining: Chaining, given: &CK_MECHANISM) -> Result<Mode<'a>> {
    match chaining {
        Chaining::Ecb => ensure(given.ulParameterLen == 0, INVALID).map(|()| Mode::Ecb),
        // SAFETY: the contract.
        Chaining::Cbc => unsafe { structure(given) }.map(Mode::Cbc),
        // SAFETY: the contract.
        Chaining::CbcPad => unsafe { structure(given) }.map(Mode::CbcPadded),
        Chaining::Ctr => {
            // SAFETY: the contract.
            let ctr: CK_AES_CTR_PARAMS = unsafe { structure(given) }?;
            let bits = ctr.ulCounterBits.try_into().or(Err(INVALID))?;
            Ok(Mode::Ctr(Counter::new(ctr.cb).with_bits(bits)))
        }
        Chaining::Gcm => {
            let shorten = |all: CK_GCM_PARAMS| ShortGcmParams {
                iv: all.pIv,
                iv_len: all.ulIvLen,
                aad: all.pAAD,
                aad_len: all.ulAADLen,
                tag_bits: all.ulTagBits,
            };
            // SAFETY: the contract.
            let gcm = unsafe { structure(given).map(shorten).or_else(|_| structure(given)) }?;
            ensure(gcm.tag_bits.is_multiple_of(8), INVALID)?;
            // SAFETY: the contract.
            let (nonce, aad) =
                unsafe { (bytes(gcm.iv, gcm.iv_len)?, bytes(gcm.aad, gcm.aad_len)?) };
            Ok(Mode::Gcm(Gcm::new(nonce).with_aad(aad).with_tag_len(gcm.tag_bits as usize / 8)))
        }
    }
}

/// # Safety
///
/// As for [`slice`].
unsafe fn bytes<'a>(start: *const u8, len: CK_ULONG) -> Result<&'a [u8]> {
    // SAFETY: the caller vouches for the memory.
    unsafe { slice(start, len) }.or(Err(INVALID))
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
