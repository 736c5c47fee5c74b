//! `C_SignInit` and `C_Sign` of a digest. A process can initialize a library only once, so each signer
//! is a child. For each number in its input, it makes that many signatures and prints the time.

use crate::tokens::{Token, Tokens, PIN};
use cryptoki_sys::*;
use openssl::bn::BigNum;
use openssl::ecdsa::EcdsaSig;
use openssl::pkey::PKey;
use openssl::pkey_ctx::PkeyCtx;
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::ptr::null_mut;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{env, fs};
use tinkey_benches::{timer, Timer};

/// Makes this program a child that signs with the key of this label.
const CHILD_KEY: &str = "TINKEY_BENCH_KEY";
const DIGEST: [u8; 32] = [0x5a; 32];

/// A child that ends with this value.
pub struct Running {
    pub child: Child,
    relay: Option<JoinHandle<()>>,
}

impl Running {
    /// Passes on the child's errors, but not the engine's warning, which would break up the table.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let errors = lines.filter(|line| !line.contains("warning: the unprotected engine"));
        let relay = thread::spawn(|| errors.for_each(|line| eprintln!("{line}")));
        Self { child, relay: Some(relay) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.relay.take().map(JoinHandle::join);
    }
}

pub fn start(tokens: &Tokens, token: Token, key: &str) -> Timer {
    let mut command = tokens.command(env::current_exe().unwrap(), token);
    command.env(CHILD_KEY, key).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut signer = Running::start(&mut command);
    let mut times = BufReader::new(signer.child.stdout.take().unwrap()).lines();
    Box::new(move |count| {
        writeln!(signer.child.stdin.as_ref().unwrap(), "{count}").unwrap();
        Duration::from_nanos(times.next().expect("the signer failed").unwrap().parse().unwrap())
    })
}

/// The other end of [`start`]. Returns whether this process is one.
pub fn serve_if_child() -> bool {
    let Ok(label) = env::var(CHILD_KEY) else { return false };
    let mut sign = open(&label);
    check(&label, sign());
    let mut time = timer(sign);
    for count in io::stdin().lines() {
        println!("{}", time(count.unwrap().parse().unwrap()).as_nanos());
    }
    true
}

fn open(label: &str) -> impl FnMut() -> Vec<u8> {
    let mut list = null_mut();
    // SAFETY: the path is that of a PKCS#11 module, which is never unloaded.
    let list = unsafe {
        let module = Pkcs11::new(env::var_os("PKCS11_MODULE_PATH").unwrap()).unwrap();
        assert_eq!(Box::leak(Box::new(module)).C_GetFunctionList(&mut list), CKR_OK);
        *list
    };
    macro_rules! call {
        ($name:ident($($argument:expr),*)) => {
            // SAFETY: each pointer is null, or to a local value of the length that comes with it.
            assert_eq!(unsafe { list.$name.unwrap()($($argument),*) }, CKR_OK)
        };
    }
    let class = CKO_PRIVATE_KEY.to_ne_bytes();
    let mut template =
        [(CKA_CLASS, &class[..]), (CKA_LABEL, label.as_bytes())].map(|(type_, value)| {
            CK_ATTRIBUTE {
                type_,
                pValue: value.as_ptr().cast_mut().cast(),
                ulValueLen: value.len() as _,
            }
        });
    let (mut slots, mut count, mut session, mut key) = ([0; 2], 2, 0, 0);
    call!(C_Initialize(null_mut()));
    call!(C_GetSlotList(CK_TRUE, null_mut(), &mut count));
    assert!(count <= 2);
    call!(C_GetSlotList(CK_TRUE, slots.as_mut_ptr(), &mut count));
    call!(C_OpenSession(slots[0], CKF_SERIAL_SESSION, null_mut(), None, &mut session));
    call!(C_Login(session, CKU_USER, PIN.as_ptr().cast_mut(), PIN.len() as _));
    call!(C_FindObjectsInit(session, template.as_mut_ptr(), 2));
    call!(C_FindObjects(session, &mut key, 1, &mut count));
    call!(C_FindObjectsFinal(session));

    let mechanism = match label {
        "rsa" => CKM_RSA_PKCS,
        "p256" => CKM_ECDSA,
        _ => panic!("no mechanism is known for the key {label}"),
    };
    let mut mechanism = CK_MECHANISM { mechanism, pParameter: null_mut(), ulParameterLen: 0 };
    move || {
        let (mut digest, mut signature, mut length) = (DIGEST, [0; 256], 256);
        call!(C_SignInit(session, &mut mechanism, key));
        call!(C_Sign(session, digest.as_mut_ptr(), 32, signature.as_mut_ptr(), &mut length));
        signature[..length as usize].into()
    }
}

fn check(label: &str, mut signature: Vec<u8>) {
    if label == "p256" {
        let [r, s] = [0, 32].map(|at| BigNum::from_slice(&signature[at..][..32]).unwrap());
        signature = EcdsaSig::from_private_components(r, s).unwrap().to_der().unwrap();
    }
    let key = PKey::private_key_from_pem(&fs::read(format!("{label}.pem")).unwrap()).unwrap();
    let mut context = PkeyCtx::new(&key).unwrap();
    context.verify_init().unwrap();
    assert!(context.verify(&DIGEST, &signature).unwrap());
}
