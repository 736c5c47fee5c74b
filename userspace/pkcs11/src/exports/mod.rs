//! The C interface. Only `C_GetFunctionList` is a symbol, so that no other module's names clash.
//!
//! Every function here has the one safety condition that PKCS#11 sets, called *the contract* below:
//! each pointer is null, or valid during the call for the length that comes with it.

#![allow(unsafe_code, non_snake_case)]

mod boundary;
mod memory;
mod objects;
mod operations;
mod parameters;
mod sessions;

use boundary::boundary;
use cryptoki_sys::*;
use memory::Out;
use {objects::*, operations::*, sessions::*};

#[no_mangle]
unsafe extern "C" fn C_GetFunctionList(list: *mut *mut CK_FUNCTION_LIST) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { Out::new(list) }.map(|list| list.set((&raw const FUNCTIONS).cast_mut())))
}

/// A function that takes an argument for each name, and only returns a value.
macro_rules! refuse {
    ($($argument:ident)*) => { refuse!($($argument)* => CKR_FUNCTION_NOT_SUPPORTED) };
    ($($argument:ident)* => $value:expr) => {{
        #[allow(non_camel_case_types)]
        extern "C" fn refuse<$($argument),*>($(_: $argument),*) -> CK_RV {
            $value
        }
        Some(refuse)
    }};
}

static FUNCTIONS: CK_FUNCTION_LIST = CK_FUNCTION_LIST {
    version: crate::info::CRYPTOKI_VERSION,
    C_Initialize: Some(C_Initialize),
    C_Finalize: Some(C_Finalize),
    C_GetInfo: Some(C_GetInfo),
    C_GetFunctionList: Some(C_GetFunctionList),
    C_GetSlotList: Some(C_GetSlotList),
    C_GetSlotInfo: Some(C_GetSlotInfo),
    C_GetTokenInfo: Some(C_GetTokenInfo),
    C_GetMechanismList: Some(C_GetMechanismList),
    C_GetMechanismInfo: Some(C_GetMechanismInfo),
    C_OpenSession: Some(C_OpenSession),
    C_CloseSession: Some(C_CloseSession),
    C_CloseAllSessions: Some(C_CloseAllSessions),
    C_GetSessionInfo: Some(C_GetSessionInfo),
    C_Login: Some(C_Login),
    C_Logout: Some(C_Logout),
    C_DestroyObject: Some(C_DestroyObject),
    C_GetAttributeValue: Some(C_GetAttributeValue),
    C_FindObjectsInit: Some(C_FindObjectsInit),
    C_FindObjects: Some(C_FindObjects),
    C_FindObjectsFinal: Some(C_FindObjectsFinal),
    C_DecryptInit: Some(C_DecryptInit),
    C_Decrypt: Some(C_Decrypt),
    C_SignInit: Some(C_SignInit),
    C_Sign: Some(C_Sign),
    C_SignUpdate: Some(C_SignUpdate),
    C_SignFinal: Some(C_SignFinal),
    C_VerifyInit: Some(C_VerifyInit),
    C_Verify: Some(C_Verify),
    C_VerifyUpdate: Some(C_VerifyUpdate),
    C_VerifyFinal: Some(C_VerifyFinal),
    C_GenerateKeyPair: Some(C_GenerateKeyPair),
    C_DeriveKey: Some(C_DeriveKey),
    C_GenerateRandom: Some(C_GenerateRandom),

    C_InitToken: refuse!(slot pin len label),
    C_InitPIN: refuse!(session pin len),
    C_SetPIN: refuse!(session old old_len new new_len),
    C_GetOperationState: refuse!(session state len),
    C_SetOperationState: refuse!(session state len key mac_key),
    C_CreateObject: refuse!(session template count object),
    C_CopyObject: refuse!(session object template count copy),
    C_GetObjectSize: refuse!(session object size),
    C_SetAttributeValue: refuse!(session object template count),
    C_EncryptInit: refuse!(session mechanism key),
    C_Encrypt: refuse!(session data len out out_len),
    C_EncryptUpdate: refuse!(session data len out out_len),
    C_EncryptFinal: refuse!(session out out_len),
    C_DecryptUpdate: refuse!(session data len out out_len),
    C_DecryptFinal: refuse!(session out out_len),
    C_DigestInit: refuse!(session mechanism),
    C_Digest: refuse!(session data len out out_len),
    C_DigestUpdate: refuse!(session data len),
    C_DigestKey: refuse!(session key),
    C_DigestFinal: refuse!(session out out_len),
    C_SignRecoverInit: refuse!(session mechanism key),
    C_SignRecover: refuse!(session data len out out_len),
    C_VerifyRecoverInit: refuse!(session mechanism key),
    C_VerifyRecover: refuse!(session signature len out out_len),
    C_DigestEncryptUpdate: refuse!(session data len out out_len),
    C_DecryptDigestUpdate: refuse!(session data len out out_len),
    C_SignEncryptUpdate: refuse!(session data len out out_len),
    C_DecryptVerifyUpdate: refuse!(session data len out out_len),
    C_GenerateKey: refuse!(session mechanism template count key),
    C_WrapKey: refuse!(session mechanism wrapper key out out_len),
    C_UnwrapKey: refuse!(session mechanism wrapper data len template count key),
    C_SeedRandom: refuse!(session seed len => CKR_RANDOM_SEED_NOT_SUPPORTED),
    C_GetFunctionStatus: refuse!(session => CKR_FUNCTION_NOT_PARALLEL),
    C_CancelFunction: refuse!(session => CKR_FUNCTION_NOT_PARALLEL),
    C_WaitForSlotEvent: refuse!(flags slot reserved),
};
