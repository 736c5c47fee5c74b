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
        assert_eq!(
            info.flags & (CKF_TOKEN_INITIALIZED | CKF_LOGIN_REQUIRED),
            CKF_TOKEN_INITIALIZED
        );
        finalize().unwrap();
        assert_eq!(finalize(), Err(CKR_CRYPTOKI_NOT_INITIALIZED));
    }
}

#[test]
fn any_pin_logs_in() {
    let (_token, session) = Token::start();
    let mut info = CK_SESSION_INFO::default();
    ["", "1234"].into_iter().try_for_each(|pin| session.log_in(pin)).unwrap();
    call!(C_GetSessionInfo(session.0, &mut info)).unwrap();
    assert_eq!(info.state, CKS_RW_USER_FUNCTIONS);
    call!(C_Logout(session.0)).unwrap();
    session.assert_signs(session.key("rsa"), b"without a login");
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
        call!(C_DeriveKey(s, null_mut(), key, null_mut(), 0, &mut n)),
        call!(C_GenerateKeyPair(s, &mut rsa, null_mut(), 0, null_mut(), 0, null_mut(), null_mut())),
    ];
    assert_eq!(outcomes, outcomes.map(|_| Err(CKR_ARGUMENTS_BAD)));
    assert_eq!(session.sign(plain(CKM_RSA_PKCS_PSS), key, b""), Err(CKR_MECHANISM_PARAM_INVALID));
    assert_eq!(call!(C_DigestInit(s, null_mut())), Err(CKR_FUNCTION_NOT_SUPPORTED));
    session.assert_signs(key, b"all is well");
}

/// The library works these out from the table of algorithms. Clients choose mechanisms by them.
#[test]
fn mechanisms_give_their_sizes_and_flags() {
    let _started = Token::start();
    let (signs, makes) = (CKF_SIGN | CKF_VERIFY, CKF_GENERATE_KEY_PAIR);
    let prime = CKF_EC_F_P | CKF_EC_OID | CKF_EC_UNCOMPRESS;
    for (kind, expected) in [
        (CKM_RSA_PKCS, (1024, 4096, signs | CKF_DECRYPT)),
        (CKM_RSA_X_509, (1024, 4096, signs | CKF_DECRYPT)),
        (CKM_SHA256_RSA_PKCS, (1024, 4096, signs)),
        (CKM_RSA_PKCS_PSS, (1024, 4096, signs)),
        (CKM_RSA_PKCS_OAEP, (1024, 4096, CKF_DECRYPT)),
        (CKM_ECDSA, (256, 384, signs | prime)),
        (CKM_EDDSA, (255, 255, signs)),
        (CKM_ECDH1_DERIVE, (163, 384, CKF_DERIVE | prime | CKF_EC_F_2M)),
        (CKM_RSA_PKCS_KEY_PAIR_GEN, (2048, 4096, makes)),
        (CKM_EC_KEY_PAIR_GEN, (163, 384, makes | prime | CKF_EC_F_2M)),
        (CKM_EC_EDWARDS_KEY_PAIR_GEN, (255, 255, makes)),
        (CKM_EC_MONTGOMERY_KEY_PAIR_GEN, (255, 255, makes)),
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
    let (mut kinds, mut count) = ([0; 64], 64);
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
