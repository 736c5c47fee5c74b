//! The signers. Each must give the same signature before it is timed.

use openssl::md::Md;
use openssl::pkey::PKey;
use openssl::pkey_ctx::PkeyCtx;
use std::env;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tinkey::{Hash, Hsm, MasterKey, PrivateKey, Scheme};

pub const TINKEY: &str = "tinkey";
const MESSAGE: &[u8] = &[0x5a; 32];
/// Makes this program a child that times so many of OpenSSL's signatures.
const CHILD_COUNT: &str = "TINKEY_BENCH_CHILD_COUNT";

/// Times the given number of signatures.
pub type Timer = Box<dyn FnMut(u64) -> Duration>;

/// Every signer that this build and this CPU have, for a key in PKCS#8.
pub fn all(key: &[u8]) -> Vec<(&'static str, Timer)> {
    let mut signers =
        vec![(TINKEY, timer(key, tinkey(key))), ("OpenSSL", timer(key, openssl(key)))];
    if is_x86_feature_detected!("avx512ifma") {
        signers.push(("OpenSSL, IFMA off", openssl_without_ifma(key.into())));
    }
    #[cfg(feature = "aws-lc")]
    signers.push(("aws-lc-rs", timer(key, aws_lc(key))));
    signers
}

fn timer(key: &[u8], mut sign: impl FnMut() -> Vec<u8> + 'static) -> Timer {
    assert_eq!(sign(), openssl(key)());
    Box::new(move |count| {
        let start = Instant::now();
        (0..count).for_each(|_| drop(black_box(sign())));
        start.elapsed()
    })
}

fn tinkey(key: &[u8]) -> impl FnMut() -> Vec<u8> {
    let hsm = Hsm::unprotected(&MasterKey::generate().unwrap()).unwrap();
    let key = hsm.import(&PrivateKey::parse(key).unwrap()).unwrap();
    move || hsm.sign(&key, Scheme::Pkcs1v15(Hash::Sha256), MESSAGE).unwrap()
}

/// Sets its context up once, as `openssl speed` does.
fn openssl(key: &[u8]) -> impl FnMut() -> Vec<u8> {
    let mut context = PkeyCtx::new(&PKey::private_key_from_pkcs8(key).unwrap()).unwrap();
    context.sign_init().unwrap();
    context.set_signature_md(Md::sha256()).unwrap();
    move || {
        let mut signature = Vec::new();
        context.sign_to_vec(&openssl::sha::sha256(MESSAGE), &mut signature).unwrap();
        signature
    }
}

#[cfg(feature = "aws-lc")]
fn aws_lc(key: &[u8]) -> impl FnMut() -> Vec<u8> {
    use aws_lc_rs::{rand::SystemRandom, signature};

    let key = signature::RsaKeyPair::from_pkcs8(key).unwrap();
    move || {
        let mut output = vec![0; key.public_modulus_len()];
        key.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), MESSAGE, &mut output).unwrap();
        output
    }
}

/// OpenSSL reads its mask of CPU features as it is loaded, so each sample runs in a child.
fn openssl_without_ifma(key: Vec<u8>) -> Timer {
    Box::new(move |count| {
        let mut child = Command::new(env::current_exe().unwrap())
            .env("OPENSSL_ia32cap", ":~0x200000")
            .env(CHILD_COUNT, count.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&key).unwrap();
        let nanoseconds = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        Duration::from_nanos(nanoseconds.parse().unwrap())
    })
}

/// The other end of [`openssl_without_ifma`]. Returns whether this process is one.
pub fn serve_if_child() -> bool {
    let Ok(count) = env::var(CHILD_COUNT) else { return false };
    let mut key = Vec::new();
    io::stdin().read_to_end(&mut key).unwrap();
    print!("{}", timer(&key, openssl(&key))(count.parse().unwrap()).as_nanos());
    true
}
