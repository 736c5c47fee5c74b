//! The loaded library over a scratch store, and thin wrappers of its functions.

use cryptoki_sys::*;
use openssl::ec::{EcGroup, EcKey};
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::sign::Signer;
use std::fs::{self, File};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, io};
use tempfile::TempDir;
use tinkey::{Hsm, KdfCost, PrivateKey, Store};

pub const PASSPHRASE: &str = "correct horse";

pub static LIBRARY: LazyLock<libloading::Library> = LazyLock::new(|| {
    let path = env::current_exe().unwrap().with_file_name("libtinkey_pkcs11.so");
    // SAFETY: the library runs nothing as it loads.
    unsafe { libloading::Library::new(path) }.unwrap()
});

pub static FUNCTIONS: LazyLock<CK_FUNCTION_LIST> = LazyLock::new(|| {
    let mut list = null_mut();
    // SAFETY: the symbol has this type, and the library is never unloaded.
    unsafe {
        let get = LIBRARY.get::<CK_C_GetFunctionList>(b"C_GetFunctionList").unwrap().unwrap();
        assert_eq!((get(null_mut()), get(&mut list)), (CKR_ARGUMENTS_BAD, CKR_OK));
        *list
    }
});

pub static FUNCTIONS_3_2: LazyLock<CK_FUNCTION_LIST_3_2> = LazyLock::new(|| {
    let interface = interface(Some((3, 2))).unwrap();
    // SAFETY: the list of that version has this type.
    unsafe { *interface.pFunctionList.cast() }
});

/// The interface of this version, or the default one.
pub fn interface(version: Option<(u8, u8)>) -> Result<CK_INTERFACE> {
    let mut version = version.map(|(major, minor)| CK_VERSION { major, minor });
    let version = version.as_mut().map_or(null_mut(), std::ptr::from_mut);
    let mut interface = null_mut();
    // SAFETY: the symbol has this type, and it succeeds only with an interface.
    unsafe {
        let get = LIBRARY.get::<CK_C_GetInterface>(b"C_GetInterface").unwrap().unwrap();
        match get(c"PKCS 11".as_ptr().cast_mut().cast(), version, &mut interface, 0) {
            CKR_OK => Ok(*interface),
            error => Err(error),
        }
    }
}

/// Calls a function of the library, and gives its return value as a `Result`. With `3.2` before
/// its name, the function comes from that version's list.
macro_rules! call {
    ($name:ident $arguments:tt) => { call!(@FUNCTIONS $name $arguments) };
    (3.2 $name:ident $arguments:tt) => { call!(@FUNCTIONS_3_2 $name $arguments) };
    (@$list:ident $name:ident($($argument:expr),*)) => {
        // SAFETY: the tests pass pointers that are null, or valid for the lengths with them.
        match unsafe { $crate::token::$list.$name.unwrap()($($argument),*) } {
            CKR_OK => Ok(()),
            error => Err(error),
        }
    };
}
pub(crate) use call;

pub type Result<T = ()> = std::result::Result<T, CK_RV>;
pub type Attribute = (CK_ATTRIBUTE_TYPE, Vec<u8>);

pub static RSA: LazyLock<PKey<Private>> =
    LazyLock::new(|| PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap());

pub fn ec_key(curve: Nid) -> PKey<Private> {
    PKey::from_ec_key(EcKey::generate(&EcGroup::from_curve_name(curve).unwrap()).unwrap()).unwrap()
}

/// A store with the key `rsa`, and settings that name it. The library's state, the environment and
/// stderr belong to the process, so tests take turns.
pub struct Token {
    pub store: Store,
    pub hsm: Hsm,
    dir: TempDir,
    stderr: OwnedFd,
    _turn: MutexGuard<'static, ()>,
}

impl Token {
    pub fn uninitialized() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let dir = TempDir::new().unwrap();
        let store = Store::new(dir.path().join("store"));
        let vault = store.init(PASSPHRASE.as_bytes(), KdfCost::with_memory(1).unwrap()).unwrap();
        let hsm = Hsm::unprotected(&vault.open(PASSPHRASE.as_bytes()).unwrap()).unwrap();
        let stderr = io::stderr().as_fd().try_clone_to_owned().unwrap();
        let token = Self { store, hsm, dir, stderr, _turn };
        token.import("rsa", &RSA);
        token.write("passphrase", format!("{PASSPHRASE}\n"));
        token.write(
            "config",
            "store = 'store'\nunprotected = true\npassphrase-file = 'passphrase'\n",
        );
        for name in ["STORE", "BACKEND", "UNPROTECTED", "PASSPHRASE_FILE"] {
            env::remove_var(format!("TINKEY_{name}"));
        }
        env::set_var("TINKEY_PKCS11_CONFIG", token.path("config"));
        let mut options = File::options();
        redirect_stderr(&options.create(true).append(true).open(token.path("stderr")).unwrap());
        token
    }

    pub fn start() -> (Self, Session) {
        (Self::uninitialized(), initialize().unwrap())
    }

    /// Gives `None`, and says that the test is skipped, if OpenSSL 4 is missing.
    pub fn start_with_openssl4() -> Option<(Self, Session)> {
        let (token, session) = Self::start();
        let log = io::stderr().as_fd().try_clone_to_owned().unwrap();
        redirect_stderr(&token.stderr);
        let found =
            tinkey_oracle::openssl4::directory(std::thread::current().name().unwrap_or("a test"));
        redirect_stderr(&log);
        found.map(|_| (token, session))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn import(&self, name: &str, key: &PKey<Private>) {
        let key = PrivateKey::parse(&key.private_key_to_pkcs8().unwrap()).unwrap();
        self.store.insert(name, &self.hsm.import(&key).unwrap()).unwrap();
    }

    /// What has gone to stderr since the last call.
    pub fn said(&self) -> String {
        let text = fs::read_to_string(self.path("stderr")).unwrap();
        self.write("stderr", "");
        text
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        let _ = finalize();
        redirect_stderr(&self.stderr);
        eprint!("{}", self.said());
    }
}

fn redirect_stderr(to: &impl AsRawFd) {
    // SAFETY: `dup2` touches no memory.
    assert_eq!(unsafe { libc::dup2(to.as_raw_fd(), 2) }, 2);
}

pub fn initialize() -> Result<Session> {
    call!(C_Initialize(null_mut())).map(|()| Session::open(CKF_RW_SESSION))
}

pub fn finalize() -> Result {
    call!(C_Finalize(null_mut()))
}

pub fn number(kind: CK_ATTRIBUTE_TYPE, value: CK_ULONG) -> Attribute {
    (kind, value.to_ne_bytes().into())
}

pub fn flag(kind: CK_ATTRIBUTE_TYPE, value: bool) -> Attribute {
    (kind, vec![value.into()])
}

pub fn bytes(kind: CK_ATTRIBUTE_TYPE, value: impl AsRef<[u8]>) -> Attribute {
    (kind, value.as_ref().into())
}

pub fn raw(template: &[Attribute]) -> Vec<CK_ATTRIBUTE> {
    let raw = |(kind, value): &Attribute| CK_ATTRIBUTE {
        type_: *kind,
        pValue: start(value).cast(),
        ulValueLen: len(value),
    };
    template.iter().map(raw).collect()
}

pub fn start<T>(items: &[T]) -> *mut T {
    items.as_ptr().cast_mut()
}

pub fn len<T>(items: &[T]) -> CK_ULONG {
    items.len() as CK_ULONG
}

pub fn plain(mechanism: CK_MECHANISM_TYPE) -> CK_MECHANISM {
    CK_MECHANISM { mechanism, pParameter: null_mut(), ulParameterLen: 0 }
}

pub fn with<T>(mechanism: CK_MECHANISM_TYPE, parameters: &T) -> CK_MECHANISM {
    let pointer = std::ptr::from_ref(parameters).cast_mut().cast();
    CK_MECHANISM { mechanism, pParameter: pointer, ulParameterLen: size_of::<T>() as CK_ULONG }
}

/// Asks for a result's length, and then for the result.
pub fn fetch(mut get: impl FnMut(*mut u8, &mut CK_ULONG) -> Result) -> Result<Vec<u8>> {
    let mut length = 0;
    get(null_mut(), &mut length)?;
    let mut out = vec![0; length as usize];
    get(out.as_mut_ptr(), &mut length)?;
    out.truncate(length as usize);
    Ok(out)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Session(pub CK_SESSION_HANDLE);

impl Session {
    pub fn open(flags: CK_FLAGS) -> Self {
        let mut handle = 0;
        call!(C_OpenSession(0, CKF_SERIAL_SESSION | flags, null_mut(), None, &mut handle)).unwrap();
        Self(handle)
    }

    pub fn log_in(self, pin: &str) -> Result {
        call!(C_Login(self.0, CKU_USER, start(pin.as_bytes()), len(pin.as_bytes())))
    }

    /// Reads an attribute of each object in mid-search, as OpenSSH does.
    pub fn find(self, template: &[Attribute]) -> Vec<CK_OBJECT_HANDLE> {
        call!(C_FindObjectsInit(self.0, start(&raw(template)), len(template))).unwrap();
        let next = || {
            let (mut handle, mut count) = (0, 0);
            call!(C_FindObjects(self.0, &mut handle, 1, &mut count)).unwrap();
            (count == 1).then_some(handle).inspect(|&o| drop(self.get(o, CKA_CLASS).unwrap()))
        };
        let found = std::iter::from_fn(next).collect();
        call!(C_FindObjectsFinal(self.0)).unwrap();
        found
    }

    #[track_caller]
    pub fn object(self, class: CK_OBJECT_CLASS, label: &str) -> CK_OBJECT_HANDLE {
        let found = self.find(&[number(CKA_CLASS, class), bytes(CKA_LABEL, label)]);
        assert_eq!(found.len(), 1, "{label}");
        found[0]
    }

    #[track_caller]
    pub fn key(self, label: &str) -> CK_OBJECT_HANDLE {
        self.object(CKO_PRIVATE_KEY, label)
    }

    /// The labels of the private keys.
    pub fn labels(self) -> Vec<String> {
        let keys = self.find(&[number(CKA_CLASS, CKO_PRIVATE_KEY)]).into_iter();
        keys.map(|key| String::from_utf8(self.get(key, CKA_LABEL).unwrap()).unwrap()).collect()
    }

    pub fn get(self, object: CK_OBJECT_HANDLE, kind: CK_ATTRIBUTE_TYPE) -> Result<Vec<u8>> {
        fetch(|out, length| {
            let mut attribute =
                CK_ATTRIBUTE { type_: kind, pValue: out.cast(), ulValueLen: *length };
            call!(C_GetAttributeValue(self.0, object, &mut attribute, 1))?;
            *length = attribute.ulValueLen;
            Ok(())
        })
    }

    pub fn create(self, template: &[Attribute]) -> Result<CK_OBJECT_HANDLE> {
        let mut handle = 0;
        call!(C_CreateObject(self.0, start(&raw(template)), len(template), &mut handle))
            .map(|()| handle)
    }

    pub fn copy(
        self,
        object: CK_OBJECT_HANDLE,
        template: &[Attribute],
    ) -> Result<CK_OBJECT_HANDLE> {
        let mut handle = 0;
        call!(C_CopyObject(self.0, object, start(&raw(template)), len(template), &mut handle))
            .map(|()| handle)
    }

    pub fn set(self, object: CK_OBJECT_HANDLE, template: &[Attribute]) -> Result {
        call!(C_SetAttributeValue(self.0, object, start(&raw(template)), len(template)))
    }

    pub fn destroy(self, object: CK_OBJECT_HANDLE) -> Result {
        call!(C_DestroyObject(self.0, object))
    }

    pub fn sign(
        self,
        mut how: CK_MECHANISM,
        key: CK_OBJECT_HANDLE,
        data: &[u8],
    ) -> Result<Vec<u8>> {
        call!(C_SignInit(self.0, &mut how, key))?;
        fetch(|out, length| call!(C_Sign(self.0, start(data), len(data), out, length)))
    }

    /// Verifies in all four ways, which must agree: whole or in parts, with the signature last or first.
    #[track_caller]
    pub fn verify(
        self,
        mut how: CK_MECHANISM,
        key: CK_OBJECT_HANDLE,
        data: &[u8],
        signature: &[u8],
    ) -> Result {
        let (s, at, length) = (self.0, start(signature), len(signature));
        let parts = || data.chunks(data.len() / 3 + 1);
        let verdicts = [
            call!(C_VerifyInit(s, &mut how, key))
                .and_then(|()| call!(C_Verify(s, start(data), len(data), at, length))),
            call!(C_VerifyInit(s, &mut how, key)).and_then(|()| {
                parts().try_for_each(|part| call!(C_VerifyUpdate(s, start(part), len(part))))?;
                call!(C_VerifyFinal(s, at, length))
            }),
            call!(3.2 C_VerifySignatureInit(s, &mut how, key, at, length))
                .and_then(|()| call!(3.2 C_VerifySignature(s, start(data), len(data)))),
            call!(3.2 C_VerifySignatureInit(s, &mut how, key, at, length)).and_then(|()| {
                for part in parts() {
                    call!(3.2 C_VerifySignatureUpdate(s, start(part), len(part)))?;
                }
                call!(3.2 C_VerifySignatureFinal(s))
            }),
        ];
        assert_eq!(verdicts, [verdicts[0]; 4]);
        verdicts[0]
    }

    /// Asserts that `key` signs as [`RSA`] does in OpenSSL.
    #[track_caller]
    pub fn assert_signs(self, key: CK_OBJECT_HANDLE, data: &[u8]) {
        let expected =
            Signer::new(MessageDigest::sha256(), &RSA).unwrap().sign_oneshot_to_vec(data);
        assert_eq!(self.sign(plain(CKM_SHA256_RSA_PKCS), key, data), Ok(expected.unwrap()));
    }
}
