//! Secret keys: where they live, what their attributes do, and what they compute.

use crate::token::*;
use cryptoki_sys::*;
use fastrand::Rng;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::{self, Cipher};
use std::ptr::null_mut;
use tinkey::{Hash, KeyType, Mac, Origin, Use};

const KEY: [u8; 32] = *b"thirty-two bytes that are a key.";
const IV: [u8; 16] = [0xfe; 16];

pub fn secret(key_type: CK_KEY_TYPE, more: &[Attribute]) -> Vec<Attribute> {
    [&[number(CKA_CLASS, CKO_SECRET_KEY), number(CKA_KEY_TYPE, key_type)], more].concat()
}

pub fn extractable() -> Attribute {
    flag(CKA_EXTRACTABLE, true)
}

fn gcm(nonce: &[u8], aad: &[u8], tag_bits: CK_ULONG) -> CK_GCM_PARAMS {
    CK_GCM_PARAMS {
        pIv: start(nonce),
        ulIvLen: len(nonce),
        ulIvBits: 0,
        pAAD: start(aad),
        ulAADLen: len(aad),
        ulTagBits: tag_bits,
    }
}

impl Session {
    pub fn create_secret(
        self,
        key_type: CK_KEY_TYPE,
        value: &[u8],
        more: &[Attribute],
    ) -> Result<CK_OBJECT_HANDLE> {
        self.create(&[secret(key_type, more), vec![bytes(CKA_VALUE, value)]].concat())
    }

    fn generate(
        self,
        key_type: CK_KEY_TYPE,
        length: CK_ULONG,
        more: &[Attribute],
    ) -> Result<CK_OBJECT_HANDLE> {
        let template = [secret(key_type, more), vec![number(CKA_VALUE_LEN, length)]].concat();
        let kind = if key_type == CKK_AES { CKM_AES_KEY_GEN } else { CKM_GENERIC_SECRET_KEY_GEN };
        let mut handle = 0;
        call!(C_GenerateKey(
            self.0,
            &mut plain(kind),
            start(&raw(&template)),
            len(&template),
            &mut handle
        ))
        .map(|()| handle)
    }

    pub fn is(self, object: CK_OBJECT_HANDLE, kind: CK_ATTRIBUTE_TYPE) -> bool {
        self.get(object, kind).unwrap() == [CK_TRUE]
    }

    pub fn encrypt(
        self,
        mut how: CK_MECHANISM,
        key: CK_OBJECT_HANDLE,
        data: &[u8],
    ) -> Result<Vec<u8>> {
        call!(C_EncryptInit(self.0, &mut how, key))?;
        fetch(|out, length| call!(C_Encrypt(self.0, start(data), len(data), out, length)))
    }

    pub fn decrypt(
        self,
        mut how: CK_MECHANISM,
        key: CK_OBJECT_HANDLE,
        data: &[u8],
    ) -> Result<Vec<u8>> {
        call!(C_DecryptInit(self.0, &mut how, key))?;
        fetch(|out, length| call!(C_Decrypt(self.0, start(data), len(data), out, length)))
    }

    /// The output of each part, and then that of the end.
    fn encrypt_parts(
        self,
        mut how: CK_MECHANISM,
        key: CK_OBJECT_HANDLE,
        parts: &[&[u8]],
    ) -> Result<Vec<Vec<u8>>> {
        call!(C_EncryptInit(self.0, &mut how, key))?;
        let update = |part| {
            fetch(|out, length| call!(C_EncryptUpdate(self.0, start(part), len(part), out, length)))
        };
        let mut outputs = parts.iter().copied().map(update).collect::<Result<Vec<_>>>()?;
        outputs.push(fetch(|out, length| call!(C_EncryptFinal(self.0, out, length)))?);
        Ok(outputs)
    }

    fn decrypt_parts(
        self,
        mut how: CK_MECHANISM,
        key: CK_OBJECT_HANDLE,
        parts: &[&[u8]],
    ) -> Result<Vec<Vec<u8>>> {
        call!(C_DecryptInit(self.0, &mut how, key))?;
        let update = |part| {
            fetch(|out, length| call!(C_DecryptUpdate(self.0, start(part), len(part), out, length)))
        };
        let mut outputs = parts.iter().copied().map(update).collect::<Result<Vec<_>>>()?;
        outputs.push(fetch(|out, length| call!(C_DecryptFinal(self.0, out, length)))?);
        Ok(outputs)
    }

    /// [`KEY`] as a protected key, and as an extractable one.
    fn both(self, key_type: CK_KEY_TYPE) -> [CK_OBJECT_HANDLE; 2] {
        [&[][..], &[extractable()]].map(|more| self.create_secret(key_type, &KEY, more).unwrap())
    }
}

/// Cuts `data` at random, also into empty parts.
fn cut<'a>(rng: &mut Rng, mut data: &'a [u8]) -> Vec<&'a [u8]> {
    let next = || {
        data.split_off(..rng.usize(..40).min(data.len())).filter(|part| part.len() + data.len() > 0)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn each_mode_agrees_with_openssl_in_one_part_and_in_many() {
    let (token, session) = Token::start();
    token.said();
    let (mut rng, keys) = (Rng::with_seed(2), session.both(CKK_AES));
    let counter = CK_AES_CTR_PARAMS { ulCounterBits: 32, cb: IV };
    let (usual, long) = (gcm(&IV[..12], b"header", 128), gcm(&IV, &[], 96));
    // The layout without `ulIvBits`.
    let short = [usual.pIv as CK_ULONG, 12, usual.pAAD as CK_ULONG, 6, 128];
    for length in [0, 1, 15, 16, 17, 32, 300, 320] {
        let text = Vec::from_iter((0..length).map(|_| rng.u8(..)));
        let theirs = |cipher, iv| symm::encrypt(cipher, &KEY, iv, &text).unwrap();
        let sealed = |nonce, aad, mut tag: Vec<u8>| {
            let text =
                symm::encrypt_aead(Cipher::aes_256_gcm(), &KEY, Some(nonce), aad, &text, &mut tag);
            [text.unwrap(), tag].concat()
        };
        let mut cases = vec![
            (with(CKM_AES_CBC_PAD, &IV), theirs(Cipher::aes_256_cbc(), Some(&IV))),
            (with(CKM_AES_CTR, &counter), theirs(Cipher::aes_256_ctr(), Some(&IV))),
            (with(CKM_AES_GCM, &usual), sealed(&IV[..12], b"header", vec![0; 16])),
            (with(CKM_AES_GCM, &short), sealed(&IV[..12], b"header", vec![0; 16])),
            (with(CKM_AES_GCM, &long), sealed(&IV, b"", vec![0; 12])),
        ];
        if length % 16 == 0 {
            cases.push((with(CKM_AES_CBC, &IV), cases[0].1[..length].into()));
            cases.push((plain(CKM_AES_ECB), theirs(Cipher::aes_256_ecb(), None)[..length].into()));
        }
        for ((how, expected), key) in cases.iter().flat_map(|case| keys.map(|key| (case, key))) {
            let what = format!("{:#x}, {length} bytes, key {key}", how.mechanism);
            assert_eq!(&session.encrypt(*how, key, &text).unwrap(), expected, "{what}");
            assert_eq!(session.decrypt(*how, key, expected).unwrap(), text, "{what}");
            let parts = session.encrypt_parts(*how, key, &cut(&mut rng, &text)).unwrap();
            assert_eq!(&parts.concat(), expected, "{what}");
            let parts = session.decrypt_parts(*how, key, &cut(&mut rng, expected)).unwrap();
            assert_eq!(parts.concat(), text, "{what}");
            if how.mechanism == CKM_AES_GCM {
                assert_eq!(
                    parts.last(),
                    Some(&text),
                    "{what}: plaintext came before the tag's check"
                );
            }
        }
    }
    assert_eq!(token.said(), "");
}

#[test]
fn bad_texts_and_parameters_are_refused() {
    let (token, session) = Token::start();
    token.said();
    let parameters = gcm(&IV[..12], &[], 128);
    let (sealing, padding) = (with(CKM_AES_GCM, &parameters), with(CKM_AES_CBC_PAD, &IV));
    for key in session.both(CKK_AES) {
        let mut sealed = session.encrypt(sealing, key, b"text").unwrap();
        sealed[0] ^= 1;
        assert_eq!(session.decrypt(sealing, key, &sealed), Err(CKR_ENCRYPTED_DATA_INVALID));
        assert_eq!(
            session.decrypt_parts(sealing, key, &[&sealed]),
            Err(CKR_ENCRYPTED_DATA_INVALID)
        );
        assert_eq!(session.decrypt(sealing, key, &sealed[..15]), Err(CKR_ENCRYPTED_DATA_LEN_RANGE));
        let unpadded = session.encrypt(with(CKM_AES_CBC, &IV), key, &[0; 16]).unwrap();
        assert_eq!(session.decrypt(padding, key, &unpadded), Err(CKR_ENCRYPTED_DATA_INVALID));
        assert_eq!(
            session.decrypt_parts(padding, key, &[&[0; 17]]),
            Err(CKR_ENCRYPTED_DATA_LEN_RANGE)
        );
        assert_eq!(
            session.encrypt_parts(plain(CKM_AES_ECB), key, &[&[0; 17]]),
            Err(CKR_DATA_LEN_RANGE)
        );

        let two_left = CK_AES_CTR_PARAMS { ulCounterBits: 8, cb: IV };
        let counting = with(CKM_AES_CTR, &two_left);
        assert!(session.encrypt_parts(counting, key, &[&[0; 20], &[0; 12]]).is_ok());
        assert_eq!(
            session.encrypt_parts(counting, key, &[&[0; 32], &[0]]),
            Err(CKR_DATA_LEN_RANGE)
        );
        for how in [
            with(CKM_AES_CBC, &[0u8; 15]),
            with(CKM_AES_ECB, &IV),
            with(CKM_AES_CTR, &CK_AES_CTR_PARAMS { ulCounterBits: 129, cb: IV }),
            with(CKM_AES_GCM, &gcm(&[], &[], 128)),
            with(CKM_AES_GCM, &gcm(&IV, &[], 127)),
            with(CKM_AES_GCM, &gcm(&IV, &[], 0)),
            with(CKM_AES_GCM, &CK_GCM_PARAMS { pIv: null_mut(), ..parameters }),
        ] {
            assert_eq!(session.encrypt(how, key, &[0; 16]), Err(CKR_MECHANISM_PARAM_INVALID));
        }
    }
    let huge = vec![0; (16 << 20) + 1];
    let key = session.generate(CKK_AES, 16, &[]).unwrap();
    assert_eq!(session.encrypt(sealing, key, &huge), Err(CKR_DATA_LEN_RANGE));
    assert_eq!(
        session.decrypt_parts(sealing, key, &[&huge[1..], &huge[..17]]),
        Err(CKR_ENCRYPTED_DATA_LEN_RANGE)
    );
    assert_eq!(token.said(), "");
}

#[test]
fn a_short_buffer_loses_nothing_and_a_logout_ends_the_operation() {
    let (_token, session) = Token::start();
    let (key, mut how) = (session.both(CKK_AES)[0], with(CKM_AES_CBC_PAD, &IV));
    let ciphertext = session.encrypt(how, key, &[7; 20]).unwrap();
    let (data, mut out) = (start(&ciphertext), [0; 20]);
    call!(C_DecryptInit(session.0, &mut how, key)).unwrap();
    let mut room = 15;
    for due in [Err(CKR_BUFFER_TOO_SMALL), Ok(())] {
        assert_eq!(call!(C_DecryptUpdate(session.0, data, 32, out.as_mut_ptr(), &mut room)), due);
    }
    room = 3;
    for due in [Err(CKR_BUFFER_TOO_SMALL), Ok(())] {
        assert_eq!(call!(C_DecryptFinal(session.0, out[16..].as_mut_ptr(), &mut room)), due);
    }
    assert_eq!((out, room), ([7; 20], 4));

    call!(C_EncryptInit(session.0, &mut how, key)).unwrap();
    call!(C_EncryptUpdate(session.0, data, 1, out.as_mut_ptr(), &mut room)).unwrap();
    assert_eq!(
        call!(C_Encrypt(session.0, data, 1, null_mut(), &mut room)),
        Err(CKR_OPERATION_ACTIVE)
    );
    session.log_in("").unwrap();
    call!(C_EncryptInit(session.0, &mut how, key)).unwrap();
    call!(C_Logout(session.0)).unwrap();
    assert_eq!(
        call!(C_EncryptFinal(session.0, null_mut(), &mut room)),
        Err(CKR_OPERATION_NOT_INITIALIZED)
    );
}

#[test]
fn tags_agree_with_openssl() {
    let (_token, session) = Token::start();
    let (hmac, cmac) =
        (PKey::hmac(&KEY).unwrap(), PKey::cmac(&Cipher::aes_256_cbc(), &KEY).unwrap());
    let (message, by) = ([9; 1000], |hash| Signer::new(hash, &hmac));
    for (key_type, [kind, general], theirs) in [
        (
            CKK_GENERIC_SECRET,
            [CKM_SHA256_HMAC, CKM_SHA256_HMAC_GENERAL],
            by(MessageDigest::sha256()),
        ),
        (CKK_SHA384_HMAC, [CKM_SHA384_HMAC, CKM_SHA384_HMAC_GENERAL], by(MessageDigest::sha384())),
        (CKK_SHA512_HMAC, [CKM_SHA512_HMAC, CKM_SHA512_HMAC_GENERAL], by(MessageDigest::sha512())),
        (CKK_AES, [CKM_AES_CMAC, CKM_AES_CMAC_GENERAL], Signer::new_without_digest(&cmac)),
    ] {
        let tag = theirs.unwrap().sign_oneshot_to_vec(&message).unwrap();
        for key in session.both(key_type) {
            assert_eq!(session.sign(plain(kind), key, &message).unwrap(), tag);
            call!(C_SignInit(session.0, &mut plain(kind), key)).unwrap();
            for part in message.chunks(333) {
                call!(C_SignUpdate(session.0, start(part), len(part))).unwrap();
            }
            assert_eq!(
                fetch(|out, length| call!(C_SignFinal(session.0, out, length))).unwrap(),
                tag
            );
            assert_eq!(session.verify(plain(kind), key, &message, &tag), Ok(()));
            assert_eq!(session.verify(plain(kind), key, b"", &tag), Err(CKR_SIGNATURE_INVALID));
            assert_eq!(
                session.verify(plain(kind), key, &message, &tag[..12]),
                Err(CKR_SIGNATURE_LEN_RANGE)
            );
            assert_eq!(session.verify(with(general, &12u64), key, &message, &tag[..12]), Ok(()));
            assert_eq!(
                session.verify(with(general, &0u64), key, &message, &[]),
                Err(CKR_MECHANISM_PARAM_INVALID)
            );
            let refusal = (key_type != CKK_GENERIC_SECRET).then_some(CKR_KEY_TYPE_INCONSISTENT);
            assert_eq!(session.sign(plain(CKM_SHA256_HMAC), key, b"").err(), refusal);
        }
    }
}

#[test]
fn a_token_key_is_a_key_of_the_store_with_the_policy_that_its_template_asks_for() {
    let (token, session) = Token::start();
    let on_token = |label, more: &[Attribute]| {
        [&[flag(CKA_TOKEN, true), bytes(CKA_LABEL, label)], more].concat()
    };
    let uses = |name| token.store.key(name).unwrap().policy().uses().unwrap();
    let more = [flag(CKA_SIGN, false), flag(CKA_WRAP, false), flag(CKA_SENSITIVE, false)];
    let aes = session.generate(CKK_AES, 16, &on_token("seal", &more)).unwrap();
    assert_eq!(uses("seal"), [Use::Decrypt, Use::Encrypt, Use::Unwrap]);
    assert_eq!(session.find(&[bytes(CKA_LABEL, "seal")]), [aes]);
    assert_eq!(session.get(aes, CKA_VALUE), Err(CKR_ATTRIBUTE_SENSITIVE));
    assert_eq!(session.get(aes, CKA_CHECK_VALUE), Err(CKR_ATTRIBUTE_TYPE_INVALID));
    session.set(aes, &[flag(CKA_ENCRYPT, false), flag(CKA_SENSITIVE, true)]).unwrap();
    assert_eq!(uses("seal"), [Use::Decrypt, Use::Unwrap]);
    let flags =
        [CKA_LOCAL, CKA_NEVER_EXTRACTABLE, CKA_ALWAYS_SENSITIVE, CKA_EXTRACTABLE, CKA_VERIFY];
    assert_eq!(flags.map(|kind| session.is(aes, kind)), [true, true, false, false, false]);
    assert_eq!(session.encrypt(plain(CKM_AES_ECB), aes, &IV), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
    for wider in [flag(CKA_ENCRYPT, true), flag(CKA_SENSITIVE, false), extractable()] {
        let wider = [wider];
        assert_eq!(session.set(aes, &wider), Err(CKR_ATTRIBUTE_READ_ONLY));
        assert_eq!(session.copy(aes, &wider), Err(CKR_ATTRIBUTE_READ_ONLY));
    }
    let only_gcm = [number(CKA_ALLOWED_MECHANISMS, CKM_AES_GCM)];
    session.generate(CKK_AES, 32, &on_token("gcm", &only_gcm)).unwrap();
    assert_eq!(uses("gcm"), [Use::Decrypt, Use::Encrypt]);

    // What the key's file cannot say is still there in the next program.
    let verifies = [flag(CKA_SIGN, false), flag(CKA_VERIFY, true)];
    session.create_secret(CKK_SHA256_HMAC, &KEY, &on_token("checker", &verifies)).unwrap();
    token.store.insert("command's", &token.hsm.generate(KeyType::Hmac).unwrap()).unwrap();
    let session = finalize().and_then(|()| initialize()).unwrap();
    let (checker, how) = (session.object(CKO_SECRET_KEY, "checker"), plain(CKM_SHA256_HMAC));
    let key = token.store.key("checker").unwrap();
    let tag = token.hsm.mac(&key, Mac::Hmac(Hash::Sha256), b"").unwrap();
    assert_eq!((session.verify(how, checker, b"", &tag), key.origin()), (Ok(()), Origin::Imported));
    assert_eq!(session.sign(how, checker, b""), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
    assert_eq!(session.set(checker, &[flag(CKA_SIGN, true)]), Err(CKR_ATTRIBUTE_READ_ONLY));
    assert_eq!(session.find(&[number(CKA_KEY_TYPE, CKK_SHA256_HMAC)]), [checker]);
    let found = session.find(&[bytes(CKA_LABEL, "command's"), number(CKA_VALUE_LEN, 64)]);
    assert_eq!(session.sign(how, found[0], b"").unwrap().len(), 32);
    session.destroy(checker).unwrap();
    assert_eq!(token.store.names().unwrap(), ["command's", "gcm", "rsa", "seal"]);
    assert_eq!(session.labels(), ["rsa"]);
}

#[test]
fn a_permission_that_was_given_stays_when_its_partner_is_taken_away() {
    let (_token, session) = Token::start();
    let both = [CKA_TOKEN, CKA_SIGN, CKA_VERIFY].map(|kind| flag(kind, true));
    for key_type in [CKK_AES, CKK_GENERIC_SECRET] {
        let key = session.generate(key_type, 32, &both).unwrap();
        session.set(key, &[flag(CKA_SIGN, false)]).unwrap();
        assert_eq!([CKA_SIGN, CKA_VERIFY].map(|kind| session.is(key, kind)), [false, true]);
    }
}

#[test]
fn only_a_session_key_can_be_extractable_and_only_that_can_be_aes_192() {
    let (token, session) = Token::start();
    let (stored, protected) = (flag(CKA_TOKEN, true), flag(CKA_EXTRACTABLE, false));
    assert_eq!(
        session.generate(CKK_AES, 32, &[stored.clone(), extractable()]),
        Err(CKR_TEMPLATE_INCONSISTENT)
    );
    assert!(token.said().contains("can only be a session object"));
    assert_eq!(session.generate(CKK_AES, 24, &[]), Err(CKR_KEY_SIZE_RANGE));
    assert!(token.said().contains("an AES-192 key cannot be protected"));
    let sensitive = [flag(CKA_SENSITIVE, true)];
    assert_eq!(
        session.create_secret(CKK_AES, &KEY[..24], &sensitive),
        Err(CKR_ATTRIBUTE_VALUE_INVALID)
    );
    assert_eq!(session.create_secret(CKK_AES, &KEY[..20], &[]), Err(CKR_ATTRIBUTE_VALUE_INVALID));
    assert_eq!(session.generate(CKK_GENERIC_SECRET, !0, &[extractable()]), Err(CKR_KEY_SIZE_RANGE));
    let middle = session.generate(CKK_AES, 24, &[extractable()]).unwrap();
    let theirs = symm::encrypt(
        Cipher::aes_192_cbc(),
        &session.get(middle, CKA_VALUE).unwrap(),
        Some(&IV),
        b"",
    );
    assert_eq!(session.encrypt(with(CKM_AES_CBC_PAD, &IV), middle, b""), Ok(theirs.unwrap()));
    assert_eq!(session.set(middle, std::slice::from_ref(&protected)), Err(CKR_KEY_SIZE_RANGE));

    // A key that stops being extractable moves into the protection.
    let key = session.generate(CKK_AES, 32, &[extractable(), flag(CKA_DECRYPT, false)]).unwrap();
    assert!(session.is(key, CKA_LOCAL));
    let kept = session.copy(key, &[stored.clone(), protected, bytes(CKA_LABEL, "kept")]).unwrap();
    let [before, after] =
        [key, kept].map(|key| session.encrypt(plain(CKM_AES_ECB), key, &IV).unwrap());
    let file = token.store.key("kept").unwrap();
    assert_eq!(
        (before, file.origin(), file.policy().allows(Use::Decrypt)),
        (after, Origin::Imported, false)
    );
    assert!(!session.is(kept, CKA_LOCAL) && !session.is(kept, CKA_NEVER_EXTRACTABLE));

    let useless = session.generate(CKK_GENERIC_SECRET, 32, &[flag(CKA_SIGN, false)]).unwrap();
    assert_eq!(
        session.sign(plain(CKM_SHA256_HMAC), useless, b""),
        Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
    );
    assert_eq!(session.copy(useless, &[stored]), Err(CKR_TEMPLATE_INCONSISTENT));
    for more in [&[][..], &[extractable()]] {
        let ended =
            session.generate(CKK_AES, 16, &[more, &[bytes(CKA_END_DATE, "20000101")]].concat());
        let refusal = ended.and_then(|key| session.encrypt(plain(CKM_AES_ECB), key, &IV));
        assert_eq!(refusal, Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
    }
}
