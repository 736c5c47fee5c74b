//! Keys that come and go wrapped, and secret keys that are derived.

use crate::secrets::{extractable, secret};
use crate::token::*;
use cryptoki_sys::*;
use openssl::derive::Deriver;
use openssl::nid::Nid;
use openssl::rsa::Padding;
use openssl::symm::{self, Cipher};
use tinkey::{KeyType, KeyWrap, Origin, PrivateKey, Use};

const KEY: [u8; 32] = *b"thirty-two bytes that are a key.";
const OAEP: CK_RSA_PKCS_OAEP_PARAMS = CK_RSA_PKCS_OAEP_PARAMS {
    hashAlg: CKM_SHA_1,
    mgf: CKG_MGF1_SHA1,
    source: CKZ_DATA_SPECIFIED,
    pSourceData: std::ptr::null_mut(),
    ulSourceDataLen: 0,
};

impl Session {
    fn wrap(
        self,
        mut how: CK_MECHANISM,
        with: CK_OBJECT_HANDLE,
        key: CK_OBJECT_HANDLE,
    ) -> Result<Vec<u8>> {
        fetch(|out, length| call!(C_WrapKey(self.0, &mut how, with, key, out, length)))
    }

    pub fn unwrap(
        self,
        mut how: CK_MECHANISM,
        with: CK_OBJECT_HANDLE,
        wrapped: &[u8],
        template: &[Attribute],
    ) -> Result<CK_OBJECT_HANDLE> {
        let (mut handle, raw) = (0, raw(template));
        call!(C_UnwrapKey(
            self.0,
            &mut how,
            with,
            start(wrapped),
            len(wrapped),
            start(&raw),
            len(&raw),
            &mut handle
        ))
        .map(|()| handle)
    }

    pub fn derive(
        self,
        mut how: CK_MECHANISM,
        base: CK_OBJECT_HANDLE,
        template: &[Attribute],
    ) -> Result<CK_OBJECT_HANDLE> {
        let mut handle = 0;
        call!(C_DeriveKey(
            self.0,
            &mut how,
            base,
            start(&raw(template)),
            len(template),
            &mut handle
        ))
        .map(|()| handle)
    }

    /// Asserts that `key` is protected, and is the AES-256 key `value`.
    #[track_caller]
    pub fn assert_holds(self, key: CK_OBJECT_HANDLE, value: &[u8]) {
        let expected = symm::encrypt(Cipher::aes_256_ecb(), value, None, &[1; 16]).unwrap();
        assert_eq!(self.encrypt(plain(CKM_AES_ECB), key, &[1; 16]).unwrap(), expected[..16]);
        assert_eq!(self.get(key, CKA_VALUE), Err(CKR_ATTRIBUTE_SENSITIVE));
        assert!(!self.is(key, CKA_EXTRACTABLE) && !self.is(key, CKA_LOCAL));
    }
}

fn hex(digits: &str) -> Vec<u8> {
    (0..digits.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

fn rsa_encrypt(bytes: &[u8], padding: Padding) -> Vec<u8> {
    let mut block = vec![0; 256];
    RSA.rsa().unwrap().public_encrypt(bytes, &mut block, padding).unwrap();
    block
}

#[test]
fn aes_wraps_as_the_rfcs_say() {
    let (token, session) = Token::start();
    token.said();
    let first = (
        CKM_AES_KEY_WRAP,
        "000102030405060708090a0b0c0d0e0f",
        "00112233445566778899aabbccddeeff",
        "1fa68b0a8112b447aef34bd8fb5a7b829d3e862371d2cfe5",
    );
    let second = (
        CKM_AES_KEY_WRAP_KWP,
        "5840df6e29b02af1ab493b705bf16ea1ae8338f4dcc176a8",
        "466f7250617369",
        "afbeb0f07dfbf5419200f2ccb50bb24f",
    );
    for ((kind, kek, value, wrapped), in_ram) in [(first, false), (first, true), (second, true)] {
        let (how, value, mut wrapped) = (plain(kind), hex(value), hex(wrapped));
        let kek =
            session.create_secret(CKK_AES, &hex(kek), &[flag(CKA_EXTRACTABLE, in_ram)]).unwrap();
        let readable = secret(CKK_GENERIC_SECRET, &[extractable()]);
        let key = session.unwrap(how, kek, &wrapped, &readable).unwrap();
        assert_eq!(session.get(key, CKA_VALUE), Ok(value));
        assert_eq!(session.wrap(how, kek, key).unwrap(), wrapped);
        let shorter = secret(CKK_GENERIC_SECRET, &[number(CKA_VALUE_LEN, 6)]);
        assert_eq!(session.unwrap(how, kek, &wrapped, &shorter), Err(CKR_TEMPLATE_INCONSISTENT));
        assert_eq!(
            session.unwrap(how, kek, &wrapped[1..], &readable),
            Err(CKR_WRAPPED_KEY_LEN_RANGE)
        );
        wrapped[0] ^= 1;
        assert_eq!(session.unwrap(how, kek, &wrapped, &readable), Err(CKR_WRAPPED_KEY_INVALID));
    }
    assert_eq!(token.said(), "");
}

#[test]
fn no_mechanism_wraps_a_protected_key() {
    let (_token, session) = Token::start();
    let [protected, open] = [false, true]
        .map(|is| session.create_secret(CKK_AES, &KEY, &[flag(CKA_EXTRACTABLE, is)]).unwrap());
    let choosy = [extractable(), flag(CKA_WRAP_WITH_TRUSTED, true)];
    let choosy = session.create_secret(CKK_AES, &KEY, &choosy).unwrap();
    let (public, mut oaep) = (session.object(CKO_PUBLIC_KEY, "rsa"), OAEP);
    let hybrid = CK_RSA_AES_KEY_WRAP_PARAMS { ulAESKeyBits: 256, pOAEPParams: &mut oaep };
    for (how, wrapper, unwrapper) in [
        (plain(CKM_AES_KEY_WRAP), protected, open),
        (plain(CKM_AES_KEY_WRAP_PAD), open, protected),
        (with(CKM_AES_KEY_WRAP, &[1u8; 8]), protected, protected),
        (plain(CKM_RSA_PKCS), public, session.key("rsa")),
        (with(CKM_RSA_PKCS_OAEP, &OAEP), public, session.key("rsa")),
        (with(CKM_RSA_AES_KEY_WRAP, &hybrid), public, session.key("rsa")),
    ] {
        let wrapped = session.wrap(how, wrapper, open).unwrap();
        let back = session.unwrap(how, unwrapper, &wrapped, &secret(CKK_AES, &[])).unwrap();
        session.assert_holds(back, &KEY);
        for key in [protected, back, session.key("rsa")] {
            assert_eq!(session.wrap(how, wrapper, key), Err(CKR_KEY_UNEXTRACTABLE));
        }
        assert_eq!(session.wrap(how, wrapper, choosy), Err(CKR_KEY_NOT_WRAPPABLE));
    }
    call!(C_DigestInit(session.0, &mut plain(CKM_SHA256))).unwrap();
    assert_eq!(call!(C_DigestKey(session.0, protected)), Err(CKR_KEY_INDIGESTIBLE));
    assert_eq!(session.find(&[bytes(CKA_VALUE, KEY)]), [open, choosy]);
    assert_eq!(
        session.wrap(plain(CKM_AES_KEY_WRAP), public, open),
        Err(CKR_WRAPPING_KEY_TYPE_INCONSISTENT)
    );
    session.set(protected, &[flag(CKA_WRAP, false)]).unwrap();
    assert_eq!(
        session.wrap(plain(CKM_AES_KEY_WRAP), protected, open),
        Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
    );
}

#[test]
fn an_rsa_key_may_unwrap_without_decrypting() {
    let (token, session) = Token::start();
    let (key, how) = (session.key("rsa"), with(CKM_RSA_PKCS_OAEP, &OAEP));
    let (wrapped, decrypts) = (rsa_encrypt(&KEY, Padding::PKCS1_OAEP), flag(CKA_DECRYPT, false));
    session.set(key, &[decrypts, flag(CKA_UNWRAP, true)]).unwrap();
    assert_eq!(session.decrypt(how, key, &wrapped), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
    let template = secret(CKK_AES, &[flag(CKA_TOKEN, true), bytes(CKA_LABEL, "received")]);
    session.assert_holds(session.unwrap(how, key, &wrapped, &template).unwrap(), &KEY);
    assert_eq!(token.store.key("received").unwrap().origin(), Origin::Imported);
    let other = rsa_encrypt(&KEY, Padding::PKCS1);
    assert_eq!(session.unwrap(how, key, &other, &template), Err(CKR_WRAPPED_KEY_INVALID));
    session.set(key, &[flag(CKA_UNWRAP, false)]).unwrap();
    assert_eq!(token.store.key("rsa").unwrap().policy().uses().unwrap(), [Use::Sign]);
}

#[test]
fn a_private_key_is_unwrapped_by_aes_or_by_rsa_and_aes() {
    let (token, session) = Token::start();
    let kek = token.hsm.import(&PrivateKey::from_secret(KeyType::Aes256, &KEY).unwrap()).unwrap();
    token.store.insert("kek", &kek).unwrap();
    let mut der = RSA.private_key_to_pkcs8().unwrap();
    let padded = token.hsm.wrap_key(&kek, KeyWrap::RFC_5649, &der).unwrap();
    // SoftHSM2 fills the key with zeros for RFC 3394.
    der.resize(der.len().next_multiple_of(8), 0);
    let filled = token.hsm.wrap_key(&kek, KeyWrap::RFC_3394, &der).unwrap();
    let (aes, mut oaep) = (session.object(CKO_SECRET_KEY, "kek"), OAEP);
    let hybrid = CK_RSA_AES_KEY_WRAP_PARAMS { ulAESKeyBits: 256, pOAEPParams: &mut oaep };
    let both = [rsa_encrypt(&KEY, Padding::PKCS1_OAEP), padded.clone()].concat();
    for (name, how, key, wrapped) in [
        ("padded", plain(CKM_AES_KEY_WRAP_PAD), aes, padded),
        ("filled", plain(CKM_AES_KEY_WRAP), aes, filled),
        ("both", with(CKM_RSA_AES_KEY_WRAP, &hybrid), session.key("rsa"), both),
    ] {
        let unwrap = |more: Attribute| {
            let class = number(CKA_CLASS, CKO_PRIVATE_KEY);
            session.unwrap(
                how,
                key,
                &wrapped,
                &[class, flag(CKA_TOKEN, true), bytes(CKA_LABEL, name), more],
            )
        };
        assert_eq!(unwrap(number(CKA_KEY_TYPE, CKK_EC)), Err(CKR_TEMPLATE_INCONSISTENT));
        assert_eq!(unwrap(extractable()), Err(CKR_TEMPLATE_INCONSISTENT));
        session.assert_signs(unwrap(flag(CKA_DECRYPT, false)).unwrap(), b"message");
        let file = token.store.key(name).unwrap();
        assert_eq!(
            (file.origin(), file.policy().uses().unwrap()),
            (Origin::Imported, vec![Use::Sign])
        );
    }
}

#[test]
fn a_derived_key_can_be_protected() {
    let (token, session) = Token::start();
    let [own, peer] = [Nid::X9_62_PRIME256V1; 2].map(ec_key);
    token.import("own", &own);
    let mut deriver = Deriver::new(&own).unwrap();
    deriver.set_peer(&peer).unwrap();
    let (shared, info) = (deriver.derive_to_vec().unwrap(), peer.public_key_to_der().unwrap());
    let point = start(&info[info.len() - 65..]);
    let ecdh = CK_ECDH1_DERIVE_PARAMS {
        kdf: CKD_NULL,
        pPublicData: point,
        ulPublicDataLen: 65,
        ..Default::default()
    };
    let template = secret(CKK_AES, &[flag(CKA_TOKEN, true), bytes(CKA_LABEL, "shared")]);
    let key = session.derive(with(CKM_ECDH1_DERIVE, &ecdh), session.key("own"), &template).unwrap();
    session.assert_holds(key, &shared);
    assert_eq!(token.store.key("shared").unwrap().origin(), Origin::Imported);

    let data = CK_AES_CBC_ENCRYPT_DATA_PARAMS { iv: [3; 16], pData: start(&KEY), length: 32 };
    let (how, template) = (with(CKM_AES_CBC_ENCRYPT_DATA, &data), secret(CKK_AES, &[]));
    let expected = symm::encrypt(Cipher::aes_256_cbc(), &shared, Some(&[3; 16]), &KEY).unwrap();
    session.assert_holds(session.derive(how, key, &template).unwrap(), &expected[..32]);
    session.set(key, &[flag(CKA_DERIVE, false)]).unwrap();
    assert_eq!(session.derive(how, key, &template), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
}
