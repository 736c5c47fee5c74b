//! The function lists of PKCS#11 2.40, 3.0 and 3.2, and the functions that the token does not have.

use super::boundary::boundary;
use super::memory::{Buffer, Out};
use super::{ciphers::*, digests::*, encapsulation::*, objects::*, sessions::*};
use super::{signatures::*, wrapping::*};
use crate::info::{VERSION_2, VERSION_3, VERSION_3_2};
use cryptoki_sys::*;
use std::ffi::{c_void, CStr};
use std::mem::transmute_copy;

const NAME: &CStr = c"PKCS 11";

/// Declares the lists from the functions that each version adds, and defines those that only refuse.
macro_rules! lists {
    (
        version_2 { $($old:ident)* } refusing { $($($old_refused:ident)* => $value:ident;)* }
        version_3 { $($new:ident)* } refusing { $($new_refused:ident)* }
        version_3_2 { $($newest:ident)* } refusing { $($newest_refused:ident)* }
    ) => {
        $($(lists!(@refuse $old_refused $value);)*)*
        $(lists!(@refuse $new_refused CKR_FUNCTION_NOT_SUPPORTED);)*
        $(lists!(@refuse $newest_refused CKR_FUNCTION_NOT_SUPPORTED);)*

        static LIST_2: CK_FUNCTION_LIST = CK_FUNCTION_LIST {
            version: VERSION_2,
            C_GetInfo: Some(C_GetInfo),
            $($old: Some($old),)*
            // SAFETY: the field is a pointer to a C function.
            $($($old_refused: unsafe { ignoring_arguments($old_refused) },)*)*
        };

        static LIST_3: CK_FUNCTION_LIST_3_0 = CK_FUNCTION_LIST_3_0 {
            version: VERSION_3,
            C_GetInfo: Some(get_info_3),
            $($old: Some($old),)*
            $($new: Some($new),)*
            $($($old_refused: LIST_2.$old_refused,)*)*
            // SAFETY: the field is a pointer to a C function.
            $($new_refused: unsafe { ignoring_arguments($new_refused) },)*
        };

        static LIST_3_2: CK_FUNCTION_LIST_3_2 = CK_FUNCTION_LIST_3_2 {
            version: VERSION_3_2,
            C_GetInfo: Some(get_info_3_2),
            $($old: Some($old),)*
            $($new: Some($new),)*
            $($newest: Some($newest),)*
            $($($old_refused: LIST_2.$old_refused,)*)*
            $($new_refused: LIST_3.$new_refused,)*
            // SAFETY: the field is a pointer to a C function.
            $($newest_refused: unsafe { ignoring_arguments($newest_refused) },)*
        };
    };
    (@refuse $name:ident $value:ident) => {
        #[no_mangle]
        extern "C" fn $name() -> CK_RV {
            $value
        }
    };
}

lists! {
    version_2 {
        C_Initialize C_Finalize C_GetFunctionList C_GetSlotList C_GetSlotInfo C_GetTokenInfo
        C_GetMechanismList C_GetMechanismInfo C_OpenSession C_CloseSession C_CloseAllSessions
        C_GetSessionInfo C_Login C_Logout C_CreateObject C_CopyObject C_DestroyObject
        C_GetObjectSize C_GetAttributeValue C_SetAttributeValue C_FindObjectsInit C_FindObjects
        C_FindObjectsFinal C_EncryptInit C_Encrypt C_DecryptInit C_Decrypt C_DigestInit C_Digest
        C_DigestUpdate C_DigestKey C_DigestFinal C_SignInit C_Sign C_SignUpdate C_SignFinal
        C_VerifyInit C_Verify C_VerifyUpdate C_VerifyFinal C_GenerateKeyPair C_DeriveKey
        C_SeedRandom C_GenerateRandom C_EncryptUpdate C_EncryptFinal C_DecryptUpdate C_DecryptFinal
        C_GenerateKey C_WrapKey C_UnwrapKey
    } refusing {
        C_InitToken C_InitPIN C_SetPIN C_GetOperationState C_SetOperationState C_SignRecoverInit
        C_SignRecover C_VerifyRecoverInit C_VerifyRecover C_DigestEncryptUpdate
        C_DecryptDigestUpdate C_SignEncryptUpdate C_DecryptVerifyUpdate
        C_WaitForSlotEvent => CKR_FUNCTION_NOT_SUPPORTED;
        C_GetFunctionStatus C_CancelFunction => CKR_FUNCTION_NOT_PARALLEL;
    }
    version_3 {
        C_GetInterfaceList C_GetInterface C_LoginUser C_SessionCancel
    } refusing {
        C_MessageEncryptInit C_EncryptMessage C_EncryptMessageBegin C_EncryptMessageNext
        C_MessageEncryptFinal C_MessageDecryptInit C_DecryptMessage C_DecryptMessageBegin
        C_DecryptMessageNext C_MessageDecryptFinal C_MessageSignInit C_SignMessage
        C_SignMessageBegin C_SignMessageNext C_MessageSignFinal C_MessageVerifyInit
        C_VerifyMessage C_VerifyMessageBegin C_VerifyMessageNext C_MessageVerifyFinal
    }
    version_3_2 {
        C_EncapsulateKey C_DecapsulateKey C_VerifySignatureInit C_VerifySignature
        C_VerifySignatureUpdate C_VerifySignatureFinal
    } refusing {
        C_GetSessionValidationFlags C_AsyncComplete C_AsyncGetID C_AsyncJoin C_WrapKeyAuthenticated
        C_UnwrapKeyAuthenticated
    }
}

/// In C's convention on x86-64, the caller removes the arguments, so a function may ignore them.
///
/// # Safety
///
/// `T` is an optional pointer to a C function that returns `CK_RV`.
const unsafe fn ignoring_arguments<T>(function: extern "C" fn() -> CK_RV) -> T {
    // SAFETY: all such pointers have one layout.
    unsafe { transmute_copy(&function) }
}

struct Interfaces([CK_INTERFACE; 3]);

// SAFETY: they point only to constants.
unsafe impl Sync for Interfaces {}

/// The first is the default. Its list starts with the older ones, so it serves their callers too.
static INTERFACES: Interfaces = Interfaces([
    interface((&raw const LIST_3_2).cast()),
    interface((&raw const LIST_3).cast()),
    interface((&raw const LIST_2).cast()),
]);

const fn interface(list: *const c_void) -> CK_INTERFACE {
    CK_INTERFACE {
        pInterfaceName: NAME.as_ptr().cast_mut().cast(),
        pFunctionList: list.cast_mut(),
        flags: 0,
    }
}

#[no_mangle]
unsafe extern "C" fn C_GetFunctionList(list: *mut *mut CK_FUNCTION_LIST) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { Out::new(list) }.map(|list| list.set((&raw const LIST_2).cast_mut())))
}

#[no_mangle]
unsafe extern "C" fn C_GetInterfaceList(list: *mut CK_INTERFACE, count: *mut CK_ULONG) -> CK_RV {
    // SAFETY: the contract.
    boundary(|| unsafe { Buffer::new(list, count) }?.deliver(&INTERFACES.0).map(drop))
}

#[no_mangle]
unsafe extern "C" fn C_GetInterface(
    name: *mut CK_UTF8CHAR,
    version: *mut CK_VERSION,
    out: *mut *mut CK_INTERFACE,
    flags: CK_FLAGS,
) -> CK_RV {
    boundary(|| {
        // SAFETY: the contract, by which a name ends with a zero.
        let (is_ours, version, out) = unsafe {
            (
                name.is_null() || CStr::from_ptr(name.cast()) == NAME,
                version.as_ref(),
                Out::new(out)?,
            )
        };
        let is_wanted = |own: &CK_VERSION| {
            version.is_none_or(|asked| (asked.major, asked.minor) == (own.major, own.minor))
        };
        let index = [VERSION_3_2, VERSION_3, VERSION_2]
            .iter()
            .position(is_wanted)
            .filter(|_| is_ours && flags == 0);
        out.set((&raw const INTERFACES.0[index.ok_or(CKR_ARGUMENTS_BAD)?]).cast_mut());
        Ok(())
    })
}
