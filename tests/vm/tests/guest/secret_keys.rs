//! Secret keys that are made in the guest: their answers, and what a reader of all RAM finds of them.

use crate::dumps::Watch;
use crate::{soak, unlocked};
use serde_json::json;
use std::fs;
use tinkey_abi::{errno, mode, operation};
use tinkey_core::secret::Secret;
use tinkey_core::task::Code;
use tinkey_oracle::master::open;
use tinkey_oracle::secret::{self as oracle, Case, WRAP_IVS};
use tinkey_vm::{assert_found, wait_for, Guest, Scanner, Secrets, Store};

#[test]
fn no_piece_of_a_key_or_of_what_follows_from_it_where_the_controls_are_caught() {
    let (guest, store) = unlocked(Guest::options().smp(1).memory(256));
    let mut watch = Watch::new(&guest, &store);
    let [short, long, hmac] = &Secret::ALL.map(|secret| {
        let name = secret.descriptor().name;
        guest.run(&format!("{store} keygen {name} --type {name}")).ok();
        open(&store.master_key(), &store.wrapped(name))[..secret.usual_len()].to_vec()
    });
    let mut random = fastrand::Rng::with_seed(1);
    let text: Vec<_> = (0..13_003).map(|_| random.u8(..)).collect();
    let (nonce, some) = (text.first_chunk().unwrap(), &text[..160]);

    let [seal, _] = oracle::gcm(long, [nonce, &some[..20], some], 16);
    // An IV that equals the first block would make GHASH's key the first block of the ciphertext.
    let [encrypt, decrypt] = oracle::cipher(long, mode::CBC, &some[16..32], some);
    let [wrap, unwrap] = oracle::key_wrap(short, WRAP_IVS[0], &some[..32]);
    let [cmac, sha256, _, sha512] = Code::ALL;
    let requests = [
        ("aes256", seal, "hash key"),
        ("aes256", encrypt, "key"),
        ("aes256", decrypt, "key"),
        ("aes128", wrap, "key"),
        ("aes128", unwrap, "key"),
        ("aes128", oracle::mac(short, cmac, some), "key"),
        ("hmac", oracle::mac(hmac, sha256, some), "inner state of SHA-256"),
        ("hmac", oracle::mac(hmac, sha512, some), "outer state of SHA-512"),
    ];
    let all = Secrets::aes_key(short, nonce).of_key("aes128")
        + Secrets::aes_key(long, nonce).of_key("aes256")
        + Secrets::hmac_key(hmac).of_key("hmac");
    let scanner = Scanner::new(all.clone());
    for (name, case, sealed) in requests {
        guest.write("key", store.wrapped(name));
        // The control: this goes on until the secret was in a workspace during a dump.
        let is_sealed =
            |plain: &[u8]| scanner.scan(plain).contains_key(&format!("{name} {sealed}"));
        dump(&guest, &mut watch, &case, is_sealed);
    }
    long_messages_and_refusals(&guest, &store, [long, hmac], &text);
    plaintexts_are_wiped(&guest, &store, long);
    watch.dumps.take(&guest.freeze());
    watch.assert_clean(all.clone());

    // Control for what is only ever in registers: the end of each secret, planted in the guest.
    let ends = all.iter().flat_map(|(_, bytes)| *bytes.last_chunk::<8>().unwrap());
    guest.write("planted", ends.collect::<Vec<_>>());
    guest.run("cp planted /tmp").ok();
    assert_found(&scanner.scan(&guest.freeze().dump()), all.iter().map(|(name, _)| name));
    guest.finish();
}

/// Dumps while a request is repeated, whenever the plaintext of its workspace is `wanted`.
fn dump(guest: &Guest, watch: &mut Watch, case: &Case, wanted: impl Fn(&[u8]) -> bool) {
    guest.write("input", &case.input);
    let job = guest.spawn(&format!("tinkey-guest repeat {}", case.operation));
    for _ in 0..if soak() { 40 } else { 2 } {
        wait_for("a slice", || {
            assert!(job.try_wait().is_none(), "operation {} failed", case.operation);
            watch.try_dump(&guest.freeze(), |operation| wanted(&operation.unsealed()))
        });
    }
    guest.write("stop", "");
    assert_eq!(job.wait().bytes(), case.answer);
    fs::remove_file(guest.share().join("stop")).unwrap();
}

/// The kernel wipes its copies of a plaintext, whether or not that fits the fixed buffers. A copy passes
/// through general registers, of which an exception leaves a few on the stack. So this looks for 64 bytes.
fn plaintexts_are_wiped(guest: &Guest, store: &Store, key: &[u8]) {
    let phrase: &[u8; 64] = b"sixty-four bytes that nothing but the kernel has ever decrypted.";
    let is_in_ram = || memchr::memmem::find(&guest.freeze().dump(), phrase).is_some();
    guest.write("key", store.wrapped("aes256"));
    for times in [1000, 50] {
        let [_, open] = oracle::gcm(key, [b"twelve bytes", &[], &phrase.repeat(times)], 16);
        guest.write("input", &open.input);
        guest.run(&format!("tinkey-guest undelivered {}", open.operation)).ok();
        assert!(!is_in_ram(), "{times} phrases");
    }
    guest.write("phrase", phrase);
    guest.run("cp phrase /tmp").ok();
    assert!(is_in_ram(), "the control");
}

/// Messages that do not fit the kernel's fixed buffers, through the command and without it.
fn long_messages_and_refusals(guest: &Guest, store: &Store, [aes, hmac]: [&[u8]; 2], text: &[u8]) {
    let tinkey = |arguments: &str| guest.run(&format!("{store} {arguments}"));
    guest.write("text", text);
    let sealed = tinkey("encrypt --key aes256 text").bytes();
    let (nonce, ciphertext) = sealed.split_at(12);
    let [forth, mut back] = oracle::gcm(aes, [nonce, &[], text], 16);
    assert!(ciphertext == forth.answer);
    guest.write("sealed", &sealed);
    assert!(tinkey("decrypt --key aes256 sealed").bytes() == text);
    let tag = oracle::mac(hmac, Code::ALL[1], text).answer;
    assert_eq!(tinkey("mac --key hmac text").bytes(), tag);

    let call = |operation: u32, key: &[u8], input: &[u8]| {
        guest.write("request", json!([key, input]).to_string());
        let output = guest.run(&format!("tinkey-guest call {operation} 0 1 <request")).bytes();
        serde_json::from_slice::<Result<Vec<u8>, i32>>(&output).unwrap()
    };
    let key = store.wrapped("aes256");
    // The longest input that fits the fixed buffers, and the shortest that does not.
    for len in [4096 - 28, 4097 - 28] {
        let [case, _] = oracle::gcm(aes, [nonce, &[], &text[..len]], 16);
        assert_eq!(call(case.operation, &key, &case.input), Ok(case.answer));
    }
    back.input[5000] ^= 1;
    assert_eq!(call(operation::DECRYPT, &key, &back.input), Err(errno::EBADR));
    assert_eq!(
        call(operation::ENCRYPT, &store.wrapped("hmac"), &forth.input),
        Err(errno::EMEDIUMTYPE)
    );
    tinkey("restrict aes256 --allow decrypt").ok();
    assert_eq!(
        call(operation::ENCRYPT, &store.wrapped("aes256"), &forth.input),
        Err(errno::EBADRQC)
    );
}
