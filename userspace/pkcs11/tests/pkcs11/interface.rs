//! PKCS#11's calling conventions, and callers that get them wrong.

use crate::token::*;
use cryptoki_sys::*;
use std::ptr::null_mut;

#[test]
fn one_token_in_slot_0_from_run_to_run() {
    let _token = Token::uninitialized();
    for _ in 0..2 {
        let (mut slots, mut count, mut info) = ([9; 2], 0, CK_TOKEN_INFO::default());
        assert_eq!(call!(C_GetTokenInfo(0, &mut info)), Err(CKR_CRYPTOKI_NOT_INITIALIZED));
        initialize().unwrap();
        assert_eq!(initialize(), Err(CKR_CRYPTOKI_ALREADY_INITIALIZED));
        assert_eq!(call!(C_GetSlotList(1, &mut slots[0], &mut count)), Err(CKR_BUFFER_TOO_SMALL));
        call!(C_GetSlotList(1, slots.as_mut_ptr(), &mut count)).unwrap();
        assert_eq!((slots, count), ([0, 9], 1));
        assert_eq!(call!(C_GetTokenInfo(1, &mut info)), Err(CKR_SLOT_ID_INVALID));
        call!(C_GetTokenInfo(0, &mut info)).unwrap();
        assert_eq!(info.label, format!("{:32}", "tinkey").as_bytes());
        let without_pin = CKF_TOKEN_INITIALIZED | CKF_PROTECTED_AUTHENTICATION_PATH;
        assert_eq!(info.flags & (without_pin | CKF_LOGIN_REQUIRED), without_pin);
        finalize().unwrap();
        assert_eq!(finalize(), Err(CKR_CRYPTOKI_NOT_INITIALIZED));
    }
}

#[test]
fn any_pin_logs_in_once_and_logging_out_ends_private_handles() {
    let (_token, session) = Token::start();
    let (mut info, key) = (CK_SESSION_INFO::default(), session.key("rsa"));
    assert_eq!(
        ["", "1234"].map(|pin| session.log_in(pin)),
        [Ok(()), Err(CKR_USER_ALREADY_LOGGED_IN)]
    );
    assert_eq!(
        call!(C_Login(session.0, CKU_SO, null_mut(), 0)),
        Err(CKR_USER_ANOTHER_ALREADY_LOGGED_IN)
    );
    call!(C_GetSessionInfo(session.0, &mut info)).unwrap();
    assert_eq!(info.state, CKS_RW_USER_FUNCTIONS);
    let data = |is_private| {
        session.create(&[number(CKA_CLASS, CKO_DATA), flag(CKA_PRIVATE, is_private)]).unwrap()
    };
    let [_, public] = [true, false].map(data);
    call!(C_Logout(session.0)).unwrap();
    assert_eq!(session.find(&[number(CKA_CLASS, CKO_DATA)]), [public]);
    assert_eq!(session.sign(plain(CKM_RSA_PKCS), key, b""), Err(CKR_KEY_HANDLE_INVALID));
    session.assert_signs(session.key("rsa"), b"without a login");

    let trust = || session.set(session.object(CKO_PUBLIC_KEY, "rsa"), &[flag(CKA_TRUSTED, true)]);
    assert_eq!(trust(), Err(CKR_ATTRIBUTE_READ_ONLY));
    call!(C_Login(session.0, CKU_SO, null_mut(), 0)).and_then(|()| trust()).unwrap();
}

#[test]
fn version_3_has_an_interface_and_every_function_a_symbol() {
    let (_token, session) = Token::start();
    let (mut interface, mut info, mut unknown) =
        (null_mut(), CK_INFO::default(), CK_VERSION { major: 4, minor: 0 });
    let (key, mut how) = (session.key("rsa"), plain(CKM_RSA_PKCS));
    call!(C_SignInit(session.0, &mut how, key)).unwrap();
    // SAFETY: the symbols have these types, and the default list starts with that of version 3.0.
    unsafe {
        let get = LIBRARY.get::<CK_C_GetInterface>(b"C_GetInterface").unwrap().unwrap();
        assert_eq!(get(null_mut(), &mut unknown, &mut interface, 0), CKR_ARGUMENTS_BAD);
        assert_eq!(
            get(c"PKCS 11".as_ptr().cast_mut().cast(), null_mut(), &mut interface, 0),
            CKR_OK
        );
        let list = *(*interface).pFunctionList.cast::<CK_FUNCTION_LIST_3_0>();
        assert_eq!((list.C_GetInfo.unwrap()(&mut info), list.version.major), (CKR_OK, 3));
        assert_eq!(list.C_SessionCancel.unwrap()(session.0, CKF_SIGN), CKR_OK);
        assert_eq!(list.C_MessageSignFinal.unwrap()(session.0), CKR_FUNCTION_NOT_SUPPORTED);
        assert_eq!(
            LIBRARY.get::<CK_C_SignInit>(b"C_SignInit").unwrap().unwrap()(session.0, &mut how, key),
            CKR_OK
        );
    }
    assert_eq!(info.cryptokiVersion.major, 3);
}

#[test]
fn each_interface_names_its_own_version_and_the_default_is_3_2() {
    let (_token, session) = Token::start();
    let version = |interface: &CK_INTERFACE| {
        let mut info = CK_INFO::default();
        // SAFETY: every list starts with that of version 2.40.
        let list = unsafe { *interface.pFunctionList.cast::<CK_FUNCTION_LIST>() };
        // SAFETY: the pointer is valid.
        assert_eq!(unsafe { list.C_GetInfo.unwrap()(&mut info) }, CKR_OK);
        let [own, told] = [list.version, info.cryptokiVersion].map(|own| (own.major, own.minor));
        assert_eq!(own, told);
        own
    };
    let (mut all, mut count) = ([CK_INTERFACE::default(); 4], 4);
    call!(3.2 C_GetInterfaceList(all.as_mut_ptr(), &mut count)).unwrap();
    let versions: Vec<_> = all[..count as usize].iter().map(version).collect();
    assert_eq!(versions, [(3, 2), (3, 0), (2, 40)]);
    for own in versions {
        assert_eq!(version(&interface(Some(own)).unwrap()), own);
    }
    assert_eq!(version(&interface(None).unwrap()), (3, 2));
    assert_eq!(interface(Some((3, 3))).err(), Some(CKR_ARGUMENTS_BAD));

    let list = *FUNCTIONS_3_2;
    macro_rules! assert_exported {
        ($($name:ident)*) => {$(
            // SAFETY: only the symbol's address is used.
            let symbol = unsafe { LIBRARY.get::<*const ()>(stringify!($name).as_bytes()) };
            assert_eq!(*symbol.unwrap(), list.$name.unwrap() as *const ());
        )*};
    }
    assert_exported!(
        C_EncapsulateKey C_DecapsulateKey C_VerifySignatureInit C_VerifySignature
        C_VerifySignatureUpdate C_VerifySignatureFinal C_GetSessionValidationFlags C_AsyncComplete
        C_AsyncGetID C_AsyncJoin C_WrapKeyAuthenticated C_UnwrapKeyAuthenticated
    );
    let lacking = [
        call!(3.2 C_GetSessionValidationFlags(session.0, CKS_LAST_VALIDATION_OK, &mut 0)),
        call!(3.2 C_AsyncGetID(session.0, null_mut(), &mut 0)),
        call!(3.2 C_MessageSignFinal(session.0)),
    ];
    assert_eq!(lacking, [Err(CKR_FUNCTION_NOT_SUPPORTED); 3]);
}

#[test]
fn a_session_verifies_with_the_signature_first_or_last_but_not_both() {
    let (_token, session) = Token::start();
    let (s, key, how) =
        (session.0, session.object(CKO_PUBLIC_KEY, "rsa"), plain(CKM_SHA256_RSA_PKCS));
    let signature = session.sign(how, session.key("rsa"), b"data").unwrap();
    let (data, at) = (start(b"data"), start(&signature));
    let first = |at, length| call!(3.2 C_VerifySignatureInit(s, &mut { how }, key, at, length));
    let last = || call!(C_VerifyInit(s, &mut { how }, key));
    let whole = || call!(3.2 C_VerifySignature(s, data, 4));

    assert_eq!(first(at, 255), Err(CKR_SIGNATURE_LEN_RANGE));
    assert_eq!(first(null_mut(), 256), Err(CKR_ARGUMENTS_BAD));
    assert_eq!(whole(), Err(CKR_OPERATION_NOT_INITIALIZED));
    // The library has its own copy of the signature.
    let mut copy = signature.clone();
    first(copy.as_mut_ptr(), 256).unwrap();
    copy.fill(0);
    assert_eq!([last(), first(at, 256)], [Err(CKR_OPERATION_ACTIVE); 2]);
    assert_eq!([whole(), whole()], [Ok(()), Err(CKR_OPERATION_NOT_INITIALIZED)]);

    let begun = |begin: Result, call: &dyn Fn() -> Result| begin.map(|()| call());
    let mixed = [
        begun(first(at, 256), &|| call!(C_Verify(s, data, 4, at, 256))),
        begun(first(at, 256), &|| call!(C_VerifyUpdate(s, data, 4))),
        begun(first(at, 256), &|| call!(C_VerifyFinal(s, at, 256))),
        begun(last(), &whole),
        begun(last(), &|| call!(3.2 C_VerifySignatureUpdate(s, data, 4))),
        begun(last(), &|| call!(3.2 C_VerifySignatureFinal(s))),
        begun(first(at, 256).and(call!(3.2 C_SessionCancel(s, CKF_VERIFY))), &whole),
        begun(
            first(at, 256).and(call!(3.2 C_VerifySignatureInit(s, null_mut(), 0, null_mut(), 0))),
            &whole,
        ),
    ];
    assert_eq!(mixed, [Ok(Err(CKR_OPERATION_NOT_INITIALIZED)); 8]);
    first(at, 256).and(call!(3.2 C_VerifySignatureUpdate(s, data, 4))).unwrap();
    assert_eq!(whole(), Err(CKR_OPERATION_ACTIVE));
}

#[test]
fn data_comes_whole_or_in_parts_but_not_both() {
    let (_token, session) = Token::start();
    let (s, data, mut out, mut length) = (session.0, start(b"data"), [0; 256], 256);
    call!(C_SignInit(s, &mut plain(CKM_SHA256_RSA_PKCS), session.key("rsa")))
        .and(call!(C_SignUpdate(s, data, 4)))
        .unwrap();
    assert_eq!(call!(C_Sign(s, data, 4, out.as_mut_ptr(), &mut length)), Err(CKR_OPERATION_ACTIVE));
    session.assert_signs(session.key("rsa"), b"a fresh start");

    for (kind, name) in [
        (CKM_SHA_1, "sha1"),
        (CKM_SHA224, "sha224"),
        (CKM_SHA256, "sha256"),
        (CKM_SHA384, "sha384"),
        (CKM_SHA512, "sha512"),
        (CKM_SHA512_256, "sha512-256"),
    ] {
        let expected =
            openssl::hash::hash(openssl::hash::MessageDigest::from_name(name).unwrap(), b"data")
                .unwrap()
                .to_vec();
        let begin = || call!(C_DigestInit(s, &mut plain(kind))).unwrap();
        begin();
        assert_eq!(
            fetch(|out, length| call!(C_Digest(s, data, 4, out, length))).unwrap(),
            expected
        );
        begin();
        call!(C_DigestUpdate(s, data, 1)).and(call!(C_DigestUpdate(s, start(b"ata"), 3))).unwrap();
        assert_eq!(fetch(|out, length| call!(C_DigestFinal(s, out, length))).unwrap(), expected);
        begin();
        call!(C_DigestUpdate(s, data, 1)).unwrap();
        assert_eq!(
            call!(C_Digest(s, data, 4, out.as_mut_ptr(), &mut length)),
            Err(CKR_OPERATION_ACTIVE)
        );
    }
}

#[test]
fn openssl_decrypts_what_the_token_encrypts() {
    use openssl::rsa::Padding;
    let (_token, session) = Token::start();
    let oaep =
        CK_RSA_PKCS_OAEP_PARAMS { hashAlg: CKM_SHA_1, mgf: CKG_MGF1_SHA1, ..Default::default() };
    let cases = [
        (plain(CKM_RSA_PKCS), Padding::PKCS1, 245),
        (with(CKM_RSA_PKCS_OAEP, &oaep), Padding::PKCS1_OAEP, 214),
        (plain(CKM_RSA_X_509), Padding::NONE, 256),
    ];
    for (mut how, padding, longest) in cases {
        let mut encrypt = |data: &[u8]| {
            call!(C_EncryptInit(session.0, &mut how, session.object(CKO_PUBLIC_KEY, "rsa")))?;
            fetch(|out, length| call!(C_Encrypt(session.0, start(data), len(data), out, length)))
        };
        assert_eq!(encrypt(&vec![7; longest + 1]), Err(CKR_DATA_LEN_RANGE));
        // With so much filler, a zero among it would soon show.
        for length in [longest]
            .into_iter()
            .chain([1; 20])
            .filter(|&own| padding != Padding::NONE || own == 256)
        {
            let mut plain = [0; 256];
            let read = RSA
                .rsa()
                .unwrap()
                .private_decrypt(&encrypt(&vec![7; length]).unwrap(), &mut plain, padding)
                .unwrap();
            assert_eq!(plain[..read], vec![7; length]);
        }
    }
}

#[test]
fn size_queries_and_short_buffers_leave_the_operation_active() {
    let (_token, session) = Token::start();
    let (key, data, mut how) = (session.key("rsa"), b"data", plain(CKM_SHA256_RSA_PKCS));
    let (mut out, mut length) = ([0xaa; 257], 255);
    call!(C_SignInit(session.0, &mut how, key)).unwrap();
    assert_eq!(call!(C_SignInit(session.0, &mut how, key)), Err(CKR_OPERATION_ACTIVE));
    let mut sign = |out| (call!(C_Sign(session.0, start(data), 4, out, &mut length)), length);
    assert_eq!(sign(out.as_mut_ptr()), (Err(CKR_BUFFER_TOO_SMALL), 256));
    assert_eq!(out, [0xaa; 257]);
    assert_eq!(sign(null_mut()), (Ok(()), 256));
    assert_eq!(sign(out.as_mut_ptr()), (Ok(()), 256));
    assert_eq!(sign(out.as_mut_ptr()).0, Err(CKR_OPERATION_NOT_INITIALIZED));
    assert_eq!((&out[..256], out[256]), (&session.sign(how, key, data).unwrap()[..], 0xaa));

    call!(C_SignInit(session.0, &mut how, key)).unwrap();
    call!(C_SignInit(session.0, null_mut(), key)).unwrap();
    session.assert_signs(key, b"after a cancellation");
}

#[test]
fn attributes_are_filled_in_past_one_that_fails() {
    let (_token, session) = Token::start();
    let template = [
        bytes(CKA_MODULUS, [0; 255]),
        bytes(CKA_PRIME_1, [0; 256]),
        bytes(CKA_EC_POINT, [0; 9]),
        bytes(CKA_LABEL, [0; 5]),
    ];
    let mut attributes = raw(&template);
    assert!(call!(C_GetAttributeValue(session.0, session.key("rsa"), attributes.as_mut_ptr(), 4))
        .is_err());
    let lengths: Vec<_> = attributes.iter().map(|attribute| attribute.ulValueLen).collect();
    assert_eq!(lengths, [!0, !0, !0, 3]);
    assert_eq!(template[3].1, b"rsa\0\0");
}

#[test]
fn null_pointers_are_refused() {
    let (_token, session) = Token::start();
    let (s, key, mut n) = (session.0, session.key("rsa"), 256);
    let (mut out, mut rsa) = ([0; 256], plain(CKM_RSA_PKCS));
    let mut no_value = CK_ATTRIBUTE { type_: CKA_LABEL, pValue: null_mut(), ulValueLen: 3 };
    let outcomes = [
        call!(C_GetInfo(null_mut())),
        call!(C_GetSlotList(0, null_mut(), null_mut())),
        call!(C_GetSlotInfo(0, null_mut())),
        call!(C_GetTokenInfo(0, null_mut())),
        call!(C_GetMechanismList(0, null_mut(), null_mut())),
        call!(C_GetMechanismInfo(0, CKM_ECDSA, null_mut())),
        call!(C_OpenSession(0, CKF_SERIAL_SESSION, null_mut(), None, null_mut())),
        call!(C_GetSessionInfo(s, null_mut())),
        call!(C_Login(s, CKU_USER, null_mut(), 4)),
        call!(C_GenerateRandom(s, null_mut(), 4)),
        call!(C_FindObjectsInit(s, null_mut(), 1)),
        call!(C_FindObjectsInit(s, &mut no_value, 1)),
        call!(C_FindObjects(s, null_mut(), 1, &mut n)),
        call!(C_FindObjects(s, &mut n, 1, null_mut())),
        call!(C_GetAttributeValue(s, key, null_mut(), 1)),
        call!(C_SignInit(s, null_mut(), key)),
        call!(C_SignInit(s, &mut rsa, key)).and(call!(C_Sign(
            s,
            null_mut(),
            1,
            out.as_mut_ptr(),
            &mut n
        ))),
        call!(C_SignInit(s, &mut rsa, key)).and(call!(C_SignUpdate(s, null_mut(), 1))),
        call!(C_SignInit(s, &mut rsa, key)).and(call!(C_SignFinal(s, null_mut(), null_mut()))),
        call!(C_DecryptInit(s, &mut rsa, key)).and(call!(C_Decrypt(
            s,
            null_mut(),
            1,
            out.as_mut_ptr(),
            &mut n
        ))),
        call!(C_CreateObject(s, null_mut(), 1, &mut n)),
        call!(C_CopyObject(s, key, null_mut(), 0, null_mut())),
        call!(C_SetAttributeValue(s, key, &mut no_value, 1)),
        call!(C_DigestInit(s, null_mut())),
        call!(C_SeedRandom(s, null_mut(), 4)),
        call!(C_DeriveKey(s, null_mut(), key, null_mut(), 0, &mut n)),
        call!(C_GenerateKeyPair(s, &mut rsa, null_mut(), 0, null_mut(), 0, null_mut(), null_mut())),
    ];
    assert_eq!(outcomes, outcomes.map(|_| Err(CKR_ARGUMENTS_BAD)));
    assert_eq!(session.sign(plain(CKM_RSA_PKCS_PSS), key, b""), Err(CKR_MECHANISM_PARAM_INVALID));
    assert_eq!(call!(C_SignRecoverInit(s, null_mut(), key)), Err(CKR_FUNCTION_NOT_SUPPORTED));
    session.assert_signs(key, b"all is well");
}

/// The library works these out from the table of algorithms. Clients choose mechanisms by them.
#[test]
fn mechanisms_give_their_sizes_and_flags() {
    let _started = Token::start();
    let (signs, makes) = (CKF_SIGN | CKF_VERIFY, CKF_GENERATE_KEY_PAIR);
    let prime = CKF_EC_F_P | CKF_EC_OID | CKF_EC_UNCOMPRESS;
    for (kind, expected) in [
        (CKM_RSA_PKCS, (1024, 4096, signs | CKF_ENCRYPT | CKF_DECRYPT | CKF_WRAP | CKF_UNWRAP)),
        (CKM_RSA_X_509, (1024, 4096, signs | CKF_ENCRYPT | CKF_DECRYPT)),
        (CKM_SHA256_RSA_PKCS, (1024, 4096, signs)),
        (CKM_RSA_PKCS_PSS, (1024, 4096, signs)),
        (CKM_RSA_PKCS_OAEP, (1024, 4096, CKF_ENCRYPT | CKF_DECRYPT | CKF_WRAP | CKF_UNWRAP)),
        (CKM_AES_GCM, (16, 32, CKF_ENCRYPT | CKF_DECRYPT)),
        (CKM_AES_KEY_GEN, (16, 32, CKF_GENERATE)),
        (CKM_SHA256_HMAC, (1, 1024, signs)),
        (CKM_GENERIC_SECRET_KEY_GEN, (8, 8192, CKF_GENERATE)),
        (CKM_SHA256, (0, 0, CKF_DIGEST)),
        (CKM_ECDSA, (256, 521, signs | prime)),
        (CKM_EDDSA, (255, 255, signs)),
        (CKM_ECDH1_DERIVE, (163, 521, CKF_DERIVE | prime | CKF_EC_F_2M)),
        (CKM_RSA_PKCS_KEY_PAIR_GEN, (2048, 4096, makes)),
        (CKM_EC_KEY_PAIR_GEN, (163, 521, makes | prime | CKF_EC_F_2M)),
        (CKM_EC_EDWARDS_KEY_PAIR_GEN, (255, 255, makes)),
        (CKM_EC_MONTGOMERY_KEY_PAIR_GEN, (255, 255, makes)),
        (CKM_ML_DSA_KEY_PAIR_GEN, (1312, 2592, makes)),
        (CKM_ML_DSA, (1312, 2592, signs)),
        (CKM_HASH_ML_DSA, (1312, 2592, signs)),
        (CKM_HASH_ML_DSA_SHAKE256, (1312, 2592, signs)),
        (CKM_ML_KEM_KEY_PAIR_GEN, (1184, 1568, makes)),
        (CKM_ML_KEM, (1184, 1568, CKF_ENCAPSULATE | CKF_DECAPSULATE)),
    ] {
        let mut info = CK_MECHANISM_INFO::default();
        call!(C_GetMechanismInfo(0, kind, &mut info)).unwrap();
        assert_eq!((info.ulMinKeySize, info.ulMaxKeySize, info.flags), expected, "{kind:#x}");
    }
}

/// A panic would come back as `CKR_GENERAL_ERROR`.
#[test]
fn random_mechanisms_keys_and_lengths_never_panic() {
    let (token, session) = Token::start();
    for key_type in tinkey::KeyType::GENERATED.iter().skip(3) {
        token.store.insert(&key_type.to_string(), &token.hsm.generate(*key_type).unwrap()).unwrap();
    }
    let (mut kinds, mut count) = ([0; 128], 128);
    call!(C_GetMechanismList(0, kinds.as_mut_ptr(), &mut count)).unwrap();
    let objects = [session.find(&[]), vec![0, !0]].concat();
    let (mut random, mut signed) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let kind = kinds[random.usize(..=count as usize)];
        let salt = random.choice([0, 32, 222, 223, !0]).unwrap();
        let pss = CK_RSA_PKCS_PSS_PARAMS { hashAlg: CKM_SHA256, mgf: CKG_MGF1_SHA256, sLen: salt };
        let how = if random.bool() { plain(kind) } else { with(kind, &pss) };
        let length = random.choice([0, 1, 32, 245, 246, 255, 256, 257]).unwrap();
        let data = vec![random.u8(..); length];
        let outcome = session.sign(how, *random.choice(&objects).unwrap(), &data);
        assert!(outcome != Err(CKR_GENERAL_ERROR) && outcome != Err(CKR_OPERATION_ACTIVE));
        signed += usize::from(outcome.is_ok());
    }
    assert!(signed > 100, "{signed}");
}
