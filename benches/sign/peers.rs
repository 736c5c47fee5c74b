//! The implementations. Each one's result is checked against OpenSSL before it is timed.

use crate::case::{Case, Keys, Work, MESSAGE};
use openssl::pkey::PKey;
use openssl::pkey_ctx::PkeyCtx;
use openssl::{md::Md, md_ctx::MdCtx, sha};
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};
use tinkey::{Hsm, KeyType, MasterKey, PrivateKey, PublicKey};
use tinkey_core::descriptor::{Sha2, Signing};

/// The peer that the ratios refer to.
pub const TINKEY: &str = "tinkey";
pub const OPENSSL: &str = "OpenSSL";
pub const WITHOUT_IFMA: &str = "OpenSSL, IFMA off";
/// Makes this program a child that times so many of OpenSSL's signatures.
const CHILD_COUNT: &str = "TINKEY_BENCH_CHILD_COUNT";

/// Times the given number of operations.
pub type Timer = Box<dyn FnMut(u64) -> Duration>;
pub type Operation = Box<dyn FnMut() -> Vec<u8>>;

/// Every implementation of `case` that this build and this CPU have.
pub fn all(case: Case) -> Vec<(&'static str, Timer)> {
    let keys = case.keys();
    let checked = |mut operation: Operation| {
        case.check(&keys, &operation(), || openssl(case, &keys)());
        timer(operation)
    };
    let ours = checked(Box::new(tinkey(case, &keys)));
    if case.threads > 1 {
        return vec![(TINKEY, threaded(case.threads, tinkey(case, &keys))), ("one thread", ours)];
    }
    let mut peers = vec![(TINKEY, ours), (OPENSSL, checked(openssl(case, &keys)))];
    if matches!(case.key_type, KeyType::Rsa { .. }) && is_x86_feature_detected!("avx512ifma") {
        peers.push((WITHOUT_IFMA, openssl_without_ifma(keys.own.private_key_to_pkcs8().unwrap())));
    }
    #[cfg(feature = "aws-lc")]
    peers.extend(crate::aws_lc::operation(case, &keys).map(|own| ("aws-lc-rs", checked(own))));
    peers
}

pub fn timer<T>(mut operation: impl FnMut() -> T + 'static) -> Timer {
    Box::new(move |count| {
        let start = Instant::now();
        (0..count).for_each(|_| drop(black_box(operation())));
        start.elapsed()
    })
}

/// Each thread does `count` operations with the same key.
fn threaded(threads: u32, operation: impl Fn() -> Vec<u8> + Sync + 'static) -> Timer {
    Box::new(move |count| {
        let start = Instant::now();
        thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| (0..count).for_each(|_| drop(black_box(operation()))));
            }
        });
        start.elapsed() / threads
    })
}

fn tinkey(case: Case, keys: &Keys) -> impl Fn() -> Vec<u8> + Sync {
    let hsm = Hsm::unprotected(&MasterKey::generate().unwrap()).unwrap();
    let key = PrivateKey::parse(&keys.own.private_key_to_pkcs8().unwrap()).unwrap();
    let key = hsm.import(&key).unwrap();
    let hsm = hsm.with_backend(case.backend).unwrap();
    let peer = PublicKey::parse(&keys.peer.public_key_to_der().unwrap()).unwrap();
    let hash = case.hash();
    move || match case.work {
        Work::Sign => hsm.sign(&key, case.key_type.scheme(hash).unwrap(), MESSAGE).unwrap(),
        Work::Derive => hsm.derive(&key, &peer).unwrap().to_vec(),
    }
}

/// Sets its context up once, as `openssl speed` does. So it checks the peer's key only once.
pub fn openssl(case: Case, keys: &Keys) -> Operation {
    let mut context = PkeyCtx::new(&keys.own).unwrap();
    match case.signing() {
        None => {
            context.derive_init().unwrap();
            context.derive_set_peer(&keys.peer).unwrap();
            filling(move |output| context.derive(Some(output)).unwrap())
        }
        Some(Signing::Ed25519) => {
            let mut context = MdCtx::new().unwrap();
            context.digest_sign_init(None, &keys.own).unwrap();
            filling(move |output| context.digest_sign(MESSAGE, Some(output)).unwrap())
        }
        Some(Signing::Ecdsa { hash, .. }) => {
            context.sign_init().unwrap();
            filling(move |output| {
                let digest: &[u8] = match hash {
                    Sha2::Sha256 => &sha::sha256(MESSAGE),
                    Sha2::Sha384 => &sha::sha384(MESSAGE),
                    Sha2::Sha512 => &sha::sha512(MESSAGE),
                };
                context.sign(digest, Some(output)).unwrap()
            })
        }
        Some(Signing::Rsa) => {
            context.sign_init().unwrap();
            context.set_signature_md(Md::sha256()).unwrap();
            filling(move |output| context.sign(&sha::sha256(MESSAGE), Some(output)).unwrap())
        }
    }
}

/// `fill` returns the length of its result.
fn filling(mut fill: impl FnMut(&mut [u8]) -> usize + 'static) -> Operation {
    Box::new(move || {
        let mut output = vec![0; 512];
        let length = fill(&mut output);
        output.truncate(length);
        output
    })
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
    let own = PKey::private_key_from_pkcs8(&key).unwrap();
    let case = Case::new(KeyType::Rsa { bits: own.bits() as usize }, Work::Sign);
    let mut sign = openssl(case, &Keys { peer: own.clone(), own });
    // The first signature sets up the blinding.
    sign();
    print!("{}", timer(sign)(count.parse().unwrap()).as_nanos());
    true
}
