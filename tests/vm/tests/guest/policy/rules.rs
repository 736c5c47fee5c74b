//! Each rule of a policy.

use super::rig::{point, Rig, NEVER, P256, ROOT, USER};
use openssl::md::Md;
use openssl::pkey::PKey;
use openssl::pkey_ctx::PkeyCtx;
use openssl::rsa::Padding;
use openssl::sign::RsaPssSaltlen;
use tinkey_abi::errno::*;
use tinkey_abi::operation::*;
use tinkey_abi::uses::{DECRYPT, DERIVE as DERIVING, SIGN};
use tinkey_abi::{hash, policy::AUDIT};
use tinkey_vm::checkout;
use tinkey_vm::device::policy;

const ED25519: u8 = 5;
/// Where the terms start in a key on P-256.
const TERMS: usize = 38 + 65;

pub fn uses(rig: &Rig) {
    let [signer, deriver] =
        [SIGN, DERIVING].map(|uses| rig.generate(P256, policy(uses, NEVER, &[], &[])));
    assert_eq!([&signer, &deriver].map(|key| rig.signs(USER, key)), [0, EBADRQC]);
    assert_eq!(
        [&signer, &deriver].map(|key| rig.verdict(USER, DERIVE, key, point(key))),
        [EBADRQC, 0]
    );
    let mut forged = signer.clone();
    forged[TERMS + 9] |= DERIVING;
    assert_eq!(rig.verdict(USER, DERIVE, &forged, point(&forged)), EBADMSG);
}

/// OpenSSL makes the blocks, so this also checks each of the kernel's hashes.
pub fn rsa_uses(rig: &Rig) {
    let key = rig.store.import("rsa", 2048);
    let [signer, decrypter] = [SIGN, DECRYPT].map(|uses| {
        rig.call(USER, RESTRICT, &key.wrapped, &policy(uses, NEVER, &[], &[])).unwrap()
    });
    let theirs = PKey::from_rsa(key.rsa.clone()).unwrap();
    let raw = |key, input: &[u8]| rig.verdict(USER, RSA_PRIVATE, key, input);

    let signature = key.sign(b"");
    let block = key.input_for(&signature);
    assert_eq!([raw(&signer, &block), raw(&decrypter, &block)], [0, ENOMSG]);
    let mut ciphertext = [0; 256];
    key.rsa.public_encrypt(b"secret", &mut ciphertext, Padding::PKCS1).unwrap();
    assert_eq!([raw(&signer, &ciphertext), raw(&decrypter, &ciphertext)], [ENOEXEC, 0]);
    assert_eq!(rig.call(USER, RSA_DECRYPT, &signer, &ciphertext), Err(EBADRQC));
    assert_eq!(rig.call(USER, RSA_SIGN, &decrypter, &block), Err(EBADRQC));

    let names = ["sha1", "sha224", "sha256", "sha384", "sha512", "sha512-224", "sha512-256"];
    for (name, number) in names.into_iter().zip(hash::SHA1..) {
        let (md, mut context) =
            (Md::fetch(None, name, None).unwrap(), PkeyCtx::new(&theirs).unwrap());
        let (digest, mut signature, mut ciphertext) = (vec![7; md.size()], Vec::new(), Vec::new());
        context.sign_init().unwrap();
        context.set_signature_md(&md).unwrap();
        context.set_rsa_padding(Padding::PKCS1_PSS).unwrap();
        context.set_rsa_pss_saltlen(RsaPssSaltlen::MAXIMUM_LENGTH).unwrap();
        context.sign_to_vec(&digest, &mut signature).unwrap();
        let input = [key.input_for(&signature), digest].concat();
        assert_eq!(rig.call(USER, RSA_SIGN, &signer, &input), Ok(signature), "{name}");

        context.encrypt_init().unwrap();
        context.set_rsa_padding(Padding::PKCS1_OAEP).unwrap();
        context.set_rsa_oaep_md(&md).unwrap();
        context.encrypt_to_vec(b"secret", &mut ciphertext).unwrap();
        let block = rig.call(USER, RSA_PRIVATE, &decrypter, &ciphertext).unwrap();
        assert_eq!(key.input_for(&block), ciphertext, "{name}");
        if number == hash::SHA256 {
            let named = |label| [&ciphertext[..], &[number], &openssl::sha::sha256(label)].concat();
            assert_eq!(rig.call(USER, RSA_DECRYPT, &decrypter, &named(b"")), Ok(block));
            assert_eq!(rig.call(USER, RSA_DECRYPT, &decrypter, &named(b"other")), Err(ENOMSG));
            assert_eq!(
                rig.call(USER, RSA_PRIVATE, &signer, &input[..256]),
                Err(ENOEXEC),
                "a long salt"
            );
        }
    }
}

pub fn users_and_groups(rig: &Rig) {
    let key = rig.generate(P256, policy(SIGN, NEVER, &[0x1_0000, 1002], &[2001]));
    let verdicts = [
        ("setpriv --reuid 1002 --regid 1002 --groups tinkey", 0),
        ("setpriv --reuid 1001 --regid 2001 --groups tinkey", 0),
        ("setpriv --reuid 1001 --regid 1001 --groups tinkey,2001", 0),
        (USER, EUSERS),
        (ROOT, EUSERS),
        // A user's number is no group's, and the real ID does not count.
        ("setpriv --reuid 2001 --regid 1002 --groups tinkey", EUSERS),
        ("setpriv --ruid 1002 --euid 1001 --regid 1001 --groups tinkey", EUSERS),
        (&format!("{USER} unshare --map-user 1002 --map-group 2001"), EUSERS),
    ];
    for (who, verdict) in verdicts {
        assert_eq!(rig.signs(who, &key), verdict, "{who}");
    }
    // A long message takes another way through the module.
    let key = rig.generate(ED25519, policy(SIGN, NEVER, &[1001], &[]));
    assert_eq!(
        [USER, ROOT].map(|who| rig.call(who, EDDSA_SIGN, &key, &[0; 5000]).err()),
        [None, Some(EUSERS)]
    );
}

fn now(rig: &Rig) -> u64 {
    rig.guest.run("date +%s").ok().parse().unwrap()
}

pub fn end_date(rig: &Rig) {
    let end = now(rig) + 3600;
    let key = rig.generate(P256, policy(SIGN, end, &[], &[]));
    assert_eq!(rig.signs(USER, &key), 0);
    rig.guest.run(&format!("date -s @{}", end + 1)).ok();
    assert_eq!(rig.signs(USER, &key), EKEYEXPIRED);
}

pub fn narrowing(rig: &Rig) {
    let audited = |uses, end, users: &[u32], groups: &[u32]| {
        let mut policy = policy(uses, end, users, groups);
        policy[1] = AUDIT;
        policy
    };
    let end = 1 << 40;
    let key = rig.generate(P256, audited(SIGN, end, &[1001, 1002], &[]));
    let wider = [
        audited(SIGN | DERIVING, end, &[1001], &[]),
        audited(SIGN, end + 1, &[1001], &[]),
        audited(SIGN, end, &[], &[]),
        audited(SIGN, end, &[1001], &[1002]),
        policy(SIGN, end, &[1001], &[]),
    ];
    for policy in &wider {
        assert_eq!(rig.call(USER, RESTRICT, &key, policy), Err(EBADE), "{policy:?}");
    }
    assert_eq!(rig.call(ROOT, RESTRICT, &key, &wider[0]), Err(EBADE));

    let for_the_other = audited(SIGN, end, &[1002], &[]);
    let narrow = rig.call(USER, RESTRICT, &key, &for_the_other).unwrap();
    assert_eq!([rig.signs(USER, &narrow), rig.signs(USER, &key)], [EUSERS, 0]);
    // Root may narrow a key that is for others, but not root of a namespace.
    let contained = format!("{USER} unshare --map-root-user");
    let errors =
        [USER, &contained, ROOT].map(|who| rig.call(who, RESTRICT, &narrow, &for_the_other).err());
    assert_eq!(errors, [Some(EUSERS), Some(EUSERS), None]);
}

pub fn origin(rig: &Rig) {
    let (before, open) = (now(rig), policy(SIGN, NEVER, &[], &[]));
    let generated = rig.generate(P256, open.clone());
    let imported = rig.call(
        USER,
        IMPORT_WITH_POLICY,
        &[open, vec![P256]].concat(),
        &[&[7][..], &[0; 63]].concat(),
    );
    let mut imported = imported.unwrap();
    for (key, origin) in [(&generated, 1), (&imported, 2)] {
        let created = u64::from_le_bytes(key[TERMS + 1..][..8].try_into().unwrap());
        assert!(key[TERMS] == origin && (before..=now(rig)).contains(&created));
    }
    imported[TERMS] = 1;
    assert_eq!(
        [rig.signs(USER, &imported), rig.call(USER, CHECK, &imported, &[]).unwrap_err()],
        [EBADMSG; 2]
    );

    rig.tinkey("keygen inside").ok();
    let shown = rig.json("show inside");
    let expected = serde_json::json!(["p256", "generated", false, true]);
    assert_eq!(
        serde_json::json!(
            ["type", "origin", "generated_unprotected", "verified"].map(|name| &shown[name])
        ),
        expected
    );
    // The file's checksum is right, so only the device can tell.
    let checksum = &openssl::sha::sha256(&imported)[..8];
    let forged = pem::encode(&pem::Pem::new("TINKEY WRAPPED KEY", [&imported, checksum].concat()));
    rig.guest.write("store/forged.key", forged);
    rig.tinkey("show forged").fails_with("fails authentication");
    rig.tinkey("delete forged").ok();
}

/// A program of the first release cannot read format 2, so its requests still give format 1.
pub fn released_formats(rig: &Rig) {
    let key = rig.call(USER, GENERATE, &[P256], &[]).unwrap();
    assert_eq!((key[6], key.len(), rig.signs(USER, &key)), (1, TERMS + 64 + 16, 0));

    let fixtures = checkout("userspace/client/tests/fixtures");
    let script = "printf 'version one' >words
        with() { tinkey --passphrase-file words --store \"$@\"; }
        with v1 unlock; with v1 sign --key rsa-crt words | cmp - v1/rsa-crt.sig
        with v2 unlock; with v2 sign --key signer words | cmp - v2/signer.sig
        with v2 sign --key withdrawn words";
    rig.guest
        .run(&format!("cp -r '{}'/v? .; {script}", fixtures.display()))
        .fails_with("is revoked");
    rig.tinkey("lock").ok();
    rig.tinkey("unlock").ok();
}
