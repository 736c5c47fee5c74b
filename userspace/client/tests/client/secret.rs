//! AES and HMAC keys: known answers, agreement with OpenSSL, limits, policies and rekeying.

use crate::formats::{fixture, hsm_of, unwrap_in, PASSPHRASE};
use crate::rekey::copy_of;
use crate::support::{assert_fails, assert_refused, bytes, hsm};
use fastrand::Rng;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::{self, Cipher};
use tinkey::{Backend, Counter, Error, Gcm, Hash, Hsm, ImportError, Key, KeyType, KeyWrap, Mac};
use tinkey::{Mode, Origin, Padding, Policy, PrivateKey, PublicKey, Refusal, Scheme, Use};

const SHA256: Mac = Mac::Hmac(Hash::Sha256);

fn hex(digits: &str) -> Vec<u8> {
    base16ct::mixed::decode_vec(digits).unwrap()
}

fn import(hsm: &Hsm, key_type: KeyType, bytes: &[u8]) -> Key {
    hsm.import(&PrivateKey::from_secret(key_type, bytes).unwrap()).unwrap()
}

fn aes(hsm: &Hsm, bytes: &[u8]) -> Key {
    import(hsm, if bytes.len() == 16 { KeyType::Aes128 } else { KeyType::Aes256 }, bytes)
}

#[track_caller]
fn assert_pair(hsm: &Hsm, key: &Key, mode: Mode<'_>, plaintext: &[u8], ciphertext: &[u8]) {
    assert_eq!(hsm.encrypt_aes(key, mode, plaintext).unwrap(), ciphertext, "{mode:?}");
    assert_eq!(*hsm.decrypt_aes(key, mode, ciphertext).unwrap(), plaintext, "{mode:?}");
}

#[test]
fn the_answers_of_sp_800_38a_and_rfc_4493() {
    let hsm = hsm();
    let text = hex("6bc1bee22e409f96e93d7e117393172aae2d8a571e03ac9c9eb76fac45af8e51");
    let iv = std::array::from_fn(|index| index as u8);
    let counter = Counter::new(iv.map(|byte| 0xf0 + byte));
    for (key, answers, cmac) in [
        (
            "2b7e151628aed2a6abf7158809cf4f3c",
            [
                "3ad77bb40d7a3660a89ecaf32466ef97f5d3d58503b9699de785895a96fdbaaf",
                "7649abac8119b246cee98e9b12e9197d5086cb9b507219ee95db113a917678b2",
                "874d6191b620e3261bef6864990db6ce9806f66b7970fdff8617187bb9fffdff",
            ],
            ["bb1d6929e95937287fa37d129b756746", "070a16b46b4d4144f79bdd9dd04a287c"],
        ),
        (
            "603deb1015ca71be2b73aef0857d77811f352c073b6108d72d9810a30914dff4",
            [
                "f3eed1bdb5d2a03c064b5a7e3db181f8591ccb10d410ed26dc5ba74a31362870",
                "f58c4c04d6e5f1ba779eabfb5f7bfbd69cfc4e967edb808d679f777bc6702c7d",
                "601ec313775789a5b7a7f504bbf3d228f443e3ca4d62b59aca84e990cacaf5c5",
            ],
            ["028962f61b7bf89efc6b551f4667d983", "28a7023f452e8f82bd4bf28d8c37c35c"],
        ),
    ] {
        let key = aes(&hsm, &hex(key));
        for (mode, answer) in
            [Mode::Ecb, Mode::Cbc(iv), Mode::Ctr(counter)].into_iter().zip(answers)
        {
            assert_pair(&hsm, &key, mode, &text, &hex(answer));
        }
        assert_eq!(
            [0, 16].map(|len| hsm.mac(&key, Mac::Cmac, &text[..len]).unwrap()),
            cmac.map(hex)
        );
    }
}

/// The specification's cases 2, 4 and 14.
#[test]
fn the_answers_of_gcm() {
    let hsm = hsm();
    let zeros = Mode::Gcm(Gcm::new(&[0; 12]));
    for (len, answer) in [
        (16, "0388dace60b6a392f328c2b971b2fe78ab6e47d42cec13bdf53a67b21257bddf"),
        (32, "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919"),
    ] {
        assert_pair(&hsm, &aes(&hsm, &vec![0; len]), zeros, &[0; 16], &hex(answer));
    }
    let key = aes(&hsm, &hex("feffe9928665731c6d6a8f9467308308"));
    let sealed = hex(
        "cafebabefacedbaddecaf88842831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e\
        21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e0915bc94fbc3221a5db94fae95ae7121a47",
    );
    let text = hex(
        "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a721c3c0c95956809532fcf0e24\
        49a6b525b16aedf5aa0de657ba637b39",
    );
    let aad = hex("feedfacedeadbeeffeedfacedeadbeefabaddad2");
    assert_eq!(*hsm.open(&key, &aad, &sealed).unwrap(), text);
    for index in 0..sealed.len() {
        let mut changed = sealed.clone();
        changed[index] ^= 1;
        assert_fails!(hsm.open(&key, &aad, &changed), Error::NotAuthentic);
    }
    assert_fails!(hsm.open(&key, b"", &sealed), Error::NotAuthentic);
    let [first, second] = [(); 2].map(|()| hsm.seal(&key, &aad, &text).unwrap());
    assert_ne!(first[..12], second[..12]);
    assert_eq!(*hsm.open(&key, &aad, &first).unwrap(), text);
}

/// The RFC's cases 2 and 6, whose keys are shorter and longer than a block.
#[test]
fn the_answers_of_rfc_4231() {
    let hsm = hsm();
    let (short, long) =
        (import(&hsm, KeyType::Hmac, b"Jefe"), import(&hsm, KeyType::Hmac, &[0xaa; 131]));
    let question = &b"what do ya want for nothing?"[..];
    for (key, hash, message, answer) in [
        (&short, Hash::Sha256, question, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"),
        (
            &short,
            Hash::Sha384,
            question,
            "af45d2e376484031617f78d2b58a6b1b9c7ef464f5a01b47e42ec3736322445e8e2240ca5e69e2c78b3239ecfab21649",
        ),
        (
            &long,
            Hash::Sha512,
            b"Test Using Larger Than Block-Size Key - Hash Key First",
            "80b24263c7c1a3ebb71493c1dd7be8b49b46d1f41b4aeec1121b013783f8f352\
             6b56d037e05f2598bd0fd2215d6a1e5295e64f73f63f0aec8b915a985d786598",
        ),
    ] {
        let (mac, tag) = (Mac::Hmac(hash), hex(answer));
        assert_eq!(hsm.mac(key, mac, message).unwrap(), tag);
        hsm.verify_mac(key, mac, message, &tag).unwrap();
        assert_fails!(hsm.verify_mac(key, mac, b"", &tag), Error::BadTag);
        assert_fails!(hsm.verify_mac(key, mac, message, &tag[..16]), Error::Length { .. });
    }
}

/// RFC 5649's own examples have a key of 192 bits, so OpenSSL stands in for them.
#[test]
fn the_answers_of_key_wrap() {
    let (hsm, kek) = (hsm(), Vec::from_iter(0..32));
    let data = hex("00112233445566778899aabbccddeeff000102030405060708090a0b0c0d0e0f");
    let mut cases = vec![
        (16, KeyWrap::RFC_3394, 16, hex("1fa68b0a8112b447aef34bd8fb5a7b829d3e862371d2cfe5")),
        (
            32,
            KeyWrap::RFC_3394,
            32,
            hex("28c9f404c4b810f4cbccb35cfb87f8263f5786e2d80ed326cbc7f0e71a99f43bfb988b9b7a02dd21"),
        ),
    ];
    for len in [1, 8, 9, 31] {
        let mut context = openssl::cipher_ctx::CipherCtx::new().unwrap();
        context.set_flags(openssl::cipher_ctx::CipherCtxFlags::FLAG_WRAP_ALLOW);
        let cipher = openssl::cipher::Cipher::aes_256_wrap_pad();
        context.encrypt_init(Some(cipher), Some(&kek), None).unwrap();
        let mut wrapped = vec![0; 64];
        let count = context.cipher_update(&data[..len], Some(&mut wrapped)).unwrap();
        cases.push((32, KeyWrap::RFC_5649, len, wrapped[..count].into()));
    }
    for (kek_len, scheme, len, mut wrapped) in cases {
        let key = aes(&hsm, &kek[..kek_len]);
        assert_eq!(hsm.wrap_key(&key, scheme, &data[..len]).unwrap(), wrapped);
        assert_eq!(*hsm.unwrap_key(&key, scheme, &wrapped).unwrap(), data[..len]);
        wrapped[9] ^= 1;
        assert_fails!(hsm.unwrap_key(&key, scheme, &wrapped), Error::NotAuthentic);
    }
}

#[test]
fn the_modes_agree_with_openssl() {
    let (mut rng, hsm) = (Rng::with_seed(19), hsm());
    let secret = bytes(&mut rng, 32);
    let key = aes(&hsm, &secret);
    for len in (0..50).chain([4095, 4096, 16 << 10, 70_001]) {
        let (text, iv) = (bytes(&mut rng, len), rng.u128(..).to_be_bytes());
        let theirs = |cipher| symm::encrypt(cipher, &secret, Some(&iv), &text).unwrap();
        assert_pair(&hsm, &key, Mode::CbcPadded(iv), &text, &theirs(Cipher::aes_256_cbc()));
        assert_pair(&hsm, &key, Mode::Ctr(Counter::new(iv)), &text, &theirs(Cipher::aes_256_ctr()));

        let (nonce, aad) = (&iv[..rng.usize(1..=16)], &secret[..rng.usize(..32)]);
        let mut tag = vec![0; rng.choice([4, 8, 12, 16]).unwrap()];
        let sealed =
            symm::encrypt_aead(Cipher::aes_256_gcm(), &secret, Some(nonce), aad, &text, &mut tag);
        let mode = Mode::Gcm(Gcm::new(nonce).with_aad(aad).with_tag_len(tag.len()));
        assert_pair(&hsm, &key, mode, &text, &[sealed.unwrap(), tag].concat());
    }
}

#[test]
fn a_kept_buffer_holds_the_latest_result_and_nothing_after_an_error() {
    let (hsm, secret, iv, mut buffer) = (hsm(), [7; 32], [9; 16], vec![1; 50]);
    let key = aes(&hsm, &secret);
    for len in [20_000, 0, 33, 33, 4096] {
        let text = vec![len as u8; len];
        hsm.encrypt_aes_into(&key, Mode::CbcPadded(iv), &text, &mut buffer).unwrap();
        assert_eq!(
            buffer,
            symm::encrypt(Cipher::aes_256_cbc(), &secret, Some(&iv), &text).unwrap()
        );
    }
    // The client refuses the first, and the backend the second.
    for (key, len) in [(&key, 15), (&aes(&crate::support::hsm(), &secret), 16)] {
        buffer.push(1);
        assert!(hsm.encrypt_aes_into(key, Mode::Ecb, &vec![0; len], &mut buffer).is_err());
        assert!(buffer.is_empty());
    }
}

#[test]
fn only_whole_padding_passes() {
    let (hsm, iv) = (hsm(), [0; 16]);
    let key = hsm.generate(KeyType::Aes128).unwrap();
    let opened = |block: [u8; 16]| {
        let ciphertext = hsm.encrypt_aes(&key, Mode::Cbc(iv), &block).unwrap();
        hsm.decrypt_aes(&key, Mode::CbcPadded(iv), &ciphertext).ok().map(|text| text.len())
    };
    for count in 0..=255 {
        let start = 16usize.checked_sub(count.into()).filter(|_| count != 0);
        assert_eq!(opened([count; 16]), start);
        for index in start.map_or(0..0, |_| 0..15) {
            let mut block = [count; 16];
            block[index] ^= 0x80;
            assert_eq!(opened(block), start.filter(|&start| index < start), "{count} {index}");
        }
    }
}

/// The client sends 256 KiB in one request, so these lengths end just before, at and after a part.
#[test]
fn a_tag_does_not_depend_on_how_the_message_is_cut() {
    const PART: usize = 256 << 10;
    let (mut rng, hsm) = (Rng::with_seed(20), hsm());
    let (secret, message) = (bytes(&mut rng, 32), bytes(&mut rng, 2 * PART + 1));
    let (hmac, cmac) =
        (PKey::hmac(&secret).unwrap(), PKey::cmac(&Cipher::aes_256_cbc(), &secret).unwrap());
    for len in [0, PART - 1, PART, PART + 1, 2 * PART, 2 * PART + 1] {
        for (key_type, mac, theirs) in [
            (KeyType::Hmac, SHA256, Signer::new(MessageDigest::sha256(), &hmac)),
            (KeyType::Hmac, Mac::Hmac(Hash::Sha384), Signer::new(MessageDigest::sha384(), &hmac)),
            (KeyType::Aes256, Mac::Cmac, Signer::new_without_digest(&cmac)),
        ] {
            let (key, message) = (import(&hsm, key_type, &secret), &message[..len]);
            let tag = theirs.unwrap().sign_oneshot_to_vec(message).unwrap();
            assert_eq!(hsm.mac(&key, mac, message).unwrap(), tag, "{mac:?} {len}");
            for step in [rng.usize(1..5000), PART, 3 * PART] {
                let mut stream = hsm.begin_mac(&key, mac).unwrap();
                message.chunks(step).for_each(|part| stream.update(part).unwrap());
                stream.update(&[]).unwrap();
                stream.verify(&tag).unwrap();
            }
        }
    }
}

#[test]
fn lengths_past_a_limit_are_refused() {
    let hsm = hsm();
    let (key, long) = (hsm.generate(KeyType::Aes128).unwrap(), vec![0; Mode::MAX_TEXT_LEN + 1]);
    let encrypt = |mode, len| hsm.encrypt_aes(&key, mode, &long[..len]).map(|text| text.len());
    let (padded, gcm) = (Mode::CbcPadded([0; 16]), Gcm::new(&[0; 12]));
    let longest = hsm.encrypt_aes(&key, padded, &long[1..]).unwrap();
    assert_eq!(hsm.decrypt_aes(&key, padded, &longest).unwrap().len(), Mode::MAX_TEXT_LEN);
    assert_fails!(encrypt(padded, long.len()), Error::TooLong { what: "plaintext", .. });
    assert_fails!(encrypt(Mode::Gcm(gcm), long.len()), Error::TooLong { what: "plaintext", .. });
    let much = gcm.with_aad(&long[..=Gcm::MAX_AAD_LEN]);
    assert_fails!(encrypt(Mode::Gcm(much), 0), Error::TooLong { what: "additional data", .. });
    assert_fails!(encrypt(Mode::Gcm(Gcm::new(&[])), 0), Error::LengthRule { what: "nonce", .. });
    assert_fails!(
        encrypt(Mode::Gcm(gcm.with_tag_len(11)), 0),
        Error::LengthRule { what: "tag", .. }
    );
    let weak = |aad_len| Mode::Gcm(gcm.with_tag_len(4).with_aad(&long[..aad_len]));
    assert_eq!(encrypt(weak(24), 1000).unwrap(), 1004);
    assert_fails!(encrypt(weak(24), 1001), Error::TooLong { what: "plaintext", limit: 1000, .. });
    assert_fails!(
        encrypt(weak(1025), 0),
        Error::TooLong { what: "additional data", limit: 1024, .. }
    );
    assert_fails!(encrypt(Mode::Ecb, 17), Error::LengthRule { what: "plaintext", .. });
    assert_fails!(hsm.decrypt_aes(&key, padded, &[]), Error::LengthRule { .. });
    assert_fails!(hsm.open(&key, &[], &long[..27]), Error::LengthRule { .. });

    let two_left = Counter::new([0xfe; 16]).with_bits(8);
    assert_eq!(encrypt(Mode::Ctr(two_left), 32).unwrap(), 32);
    assert_fails!(encrypt(Mode::Ctr(two_left), 33), Error::TooLong { limit: 32, .. });
    for bits in [0, 129] {
        assert_fails!(encrypt(Mode::Ctr(two_left.with_bits(bits)), 1), Error::Unsupported(_));
    }

    let wrap = |scheme, len| hsm.wrap_key(&key, scheme, &long[..len]);
    assert_eq!(
        wrap(KeyWrap::RFC_3394, KeyWrap::MAX_KEY_LEN).unwrap().len(),
        KeyWrap::MAX_KEY_LEN + 8
    );
    assert_fails!(wrap(KeyWrap::RFC_5649, KeyWrap::MAX_KEY_LEN + 1), Error::TooLong { .. });
    for (scheme, len) in [(KeyWrap::RFC_3394, 8), (KeyWrap::RFC_3394, 17), (KeyWrap::RFC_5649, 0)] {
        assert_fails!(wrap(scheme, len), Error::LengthRule { .. });
        assert_fails!(hsm.unwrap_key(&key, scheme, &long[..len + 8]), Error::LengthRule { .. });
    }

    for (key_type, len) in
        [(KeyType::Aes128, 32), (KeyType::Aes256, 24), (KeyType::Hmac, 0), (KeyType::Hmac, 1025)]
    {
        let refusal = PrivateKey::from_secret(key_type, &long[..len]);
        assert_fails!(refusal, Error::Import(ImportError::SecretLength { .. }));
    }
    let generate = |len| hsm.generate_hmac(len, &Policy::new()).ok()?.secret_len();
    assert_eq!([0, 1, 1024, 1025].map(generate), [None, Some(1), Some(1024), None]);
    assert_eq!(hsm.generate(KeyType::Hmac).unwrap().secret_len(), Some(64));
}

#[test]
fn a_key_does_only_what_its_type_and_its_backend_can() {
    let hsm = hsm();
    let [aes, hmac, p256] =
        [KeyType::Aes256, KeyType::Hmac, KeyType::P256].map(|own| hsm.generate(own).unwrap());
    for key in [&aes, &hmac] {
        assert_fails!(key.try_public_key(), Error::NoPublicKey(_));
        assert!(PublicKey::parse(&key.public_key().to_der()).is_err());
        assert_fails!(key.public_key().to_openssh(), Error::WrongKeyType { .. });
        assert_fails!(hsm.sign(key, Scheme::Ecdsa(Hash::Sha256), b""), Error::WrongKeyType { .. });
        assert_fails!(hsm.derive(key, p256.public_key()), Error::WrongKeyType { .. });
        assert_fails!(hsm.decrypt(key, &Padding::None, &[0; 32]), Error::WrongKeyType { .. });
        assert_fails!(
            tinkey::rustls::SigningKey::new(hsm.clone(), key.clone()),
            Error::WrongKeyType { .. }
        );
    }
    for key in [&hmac, &p256] {
        assert_fails!(hsm.seal(key, b"", b""), Error::WrongKeyType { .. });
        assert_fails!(hsm.wrap_key(key, KeyWrap::RFC_5649, b"key"), Error::WrongKeyType { .. });
        assert_fails!(hsm.mac(key, Mac::Cmac, b""), Error::WrongKeyType { .. });
    }
    assert_fails!(hsm.begin_mac(&aes, SHA256), Error::WrongKeyType { .. });
    assert_fails!(hsm.mac(&hmac, Mac::Hmac(Hash::Sha1), b""), Error::Unsupported(_));
    let refusal = hsm.with_backend(Backend::Tsx).unwrap().seal(&aes, b"", b"").unwrap_err();
    assert!(refusal.to_string().ends_with("use the register backend"), "{refusal}");
}

#[test]
fn each_use_is_a_rule_of_its_own() {
    let hsm = hsm();
    let wide = hsm.generate(KeyType::Aes128).unwrap();
    let (sealed, scheme) = (hsm.seal(&wide, b"", b"text").unwrap(), KeyWrap::RFC_5649);
    let wrapped = hsm.wrap_key(&wide, scheme, b"key").unwrap();
    let uses = [Use::Encrypt, Use::Decrypt, Use::Mac, Use::Wrap, Use::Unwrap];
    for only in uses {
        let key = hsm.restrict(&wide, &Policy::new().with_uses([only])).unwrap();
        let outcomes = [
            hsm.seal(&key, b"", b"").map(drop),
            hsm.open(&key, b"", &sealed).map(drop),
            hsm.mac(&key, Mac::Cmac, b"").map(drop),
            hsm.wrap_key(&key, scheme, b"key").map(drop),
            hsm.unwrap_key(&key, scheme, &wrapped).map(drop),
        ];
        for (own, outcome) in uses.into_iter().zip(outcomes) {
            if own == only {
                outcome.unwrap();
            } else {
                assert_refused(outcome, Refusal::Use);
            }
        }
        assert_refused(hsm.restrict(&key, wide.policy()), Refusal::Wider);
    }
    let encrypts = Policy::new().with_uses([Use::Encrypt]);
    assert_fails!(hsm.generate_hmac(32, &encrypts), Error::WrongKeyType { .. });

    // A stream that has lost a part must not give the tag of the others.
    let mut stream = hsm.begin_mac(&hsm.restrict(&wide, &encrypts).unwrap(), Mac::Cmac).unwrap();
    assert_refused(stream.update(&vec![0; 1 << 20]), Refusal::Use);
    assert_fails!(stream.finish(), Error::StreamFailed);
}

#[test]
fn secret_keys_survive_a_rekey_and_so_does_their_revocation() {
    let (_dir, store) = copy_of(&fixture());
    let hsm = hsm_of(&store);
    let (aes, hmac) =
        (hsm.generate(KeyType::Aes256).unwrap(), import(&hsm, KeyType::Hmac, &[7; 100]));
    assert_eq!([aes.origin(), hmac.origin()], [Origin::Generated, Origin::Imported]);
    let (sealed, tag) =
        (hsm.seal(&aes, b"", b"text").unwrap(), hsm.mac(&hmac, SHA256, b"text").unwrap());
    for (name, key) in
        [("old", &aes), ("hmac", &hmac), ("ended", &import(&hsm, KeyType::Aes128, &[7; 16]))]
    {
        store.insert(name, key).unwrap();
    }
    store.rename("old", "aes").unwrap();
    assert_eq!(store.uri("aes").unwrap(), "pkcs11:token=tinkey;object=aes;type=secret-key");
    assert_fails!(store.set_certificates("aes", &[]), Error::NoPublicKey(KeyType::Aes256));
    store.revoke("ended", None).unwrap();
    store.rekey(&hsm, PASSPHRASE).unwrap();

    let (hsm, key) = (hsm_of(&store), |name| store.key(name).unwrap());
    assert_eq!(*hsm.open(&key("aes"), b"", &sealed).unwrap(), b"text");
    hsm.verify_mac(&key("hmac"), SHA256, b"text", &tag).unwrap();
    assert_eq!(key("hmac").fingerprint(), hmac.fingerprint());
    assert_eq!(unwrap_in(&store, &key("hmac")), [&[7; 100][..], &[0; 28]].concat());
    assert_fails!(hsm.open(&aes, b"", &sealed), Error::OtherVault);
    assert_refused(hsm.seal(&key("ended"), b"", b""), Refusal::Revoked);
    let again = PrivateKey::from_secret(KeyType::Aes128, &[7; 16]).unwrap();
    assert_refused(hsm.import(&again), Refusal::Revoked);
}
