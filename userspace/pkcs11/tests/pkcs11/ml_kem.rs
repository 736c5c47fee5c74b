//! Encapsulation and decapsulation, against OpenSSL 4.

use crate::peer::{Peer, DSA, KEM};
use crate::token::*;
use cryptoki_sys::*;
use std::ptr::null_mut;
use tinkey::Origin;

impl Session {
    /// The ciphertext and the new key.
    pub fn encapsulate(
        self,
        key: CK_OBJECT_HANDLE,
        template: &[Attribute],
    ) -> Result<(Vec<u8>, CK_OBJECT_HANDLE)> {
        let (mut how, raw, mut handle) = (plain(CKM_ML_KEM), raw(template), 0);
        fetch(|out, length| call!(3.2 C_EncapsulateKey(self.0, &mut how, key, start(&raw), len(&raw), out, length, &mut handle)))
            .map(|ciphertext| (ciphertext, handle))
    }

    fn decapsulate(
        self,
        key: CK_OBJECT_HANDLE,
        ciphertext: &[u8],
        template: &[Attribute],
    ) -> Result<CK_OBJECT_HANDLE> {
        let (mut how, raw, mut handle) = (plain(CKM_ML_KEM), raw(template), 0);
        call!(3.2 C_DecapsulateKey(self.0, &mut how, key, start(&raw), len(&raw), start(ciphertext), len(ciphertext), &mut handle))
            .map(|()| handle)
    }

    /// The secret's value.
    pub fn decapsulated(self, key: CK_OBJECT_HANDLE, ciphertext: &[u8]) -> Result<Vec<u8>> {
        self.get(self.decapsulate(key, ciphertext, &[])?, CKA_VALUE)
    }

    fn secret_keys(self) -> usize {
        self.find(&[number(CKA_CLASS, CKO_SECRET_KEY)]).len()
    }
}

#[test]
fn the_token_and_openssl_share_a_secret_even_of_a_changed_ciphertext() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    let mut rng = fastrand::Rng::with_seed(1);
    for set in KEM {
        let peer = Peer::generate(set);
        let [private, public] = peer.put_on(&token, session);
        token.said();
        let [(ours, key), (next, _)] = [(); 2].map(|()| session.encapsulate(public, &[]).unwrap());
        assert_eq!(session.get(key, CKA_VALUE), Ok(peer.decapsulate(&ours)));
        assert_ne!(ours, next);

        let (theirs, secret) = peer.encapsulate();
        assert_eq!(session.decapsulated(private, &theirs).unwrap(), secret);
        let places = [0, set.output_len - 1]
            .into_iter()
            .chain([(); 6].map(|()| rng.usize(..set.output_len)));
        for place in places {
            let mut changed = theirs.clone();
            changed[place] ^= 1 << rng.u8(..8);
            let rejection = session.decapsulated(private, &changed).unwrap();
            assert_eq!(rejection, peer.decapsulate(&changed));
            assert_ne!(rejection, secret);
        }
        for length in [0, set.output_len - 1, set.output_len + 1, 1088 + 1568 - set.output_len] {
            assert_eq!(
                session.decapsulated(private, &vec![0; length]),
                Err(CKR_WRAPPED_KEY_LEN_RANGE)
            );
        }
        assert_eq!(token.said(), "");
    }
}

#[test]
fn the_template_decides_what_the_secret_becomes() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    let peer = Peer::generate(&KEM[0]);
    let [private, public] = peer.put_on(&token, session);
    let sent = |template: &[Attribute]| {
        session
            .encapsulate(public, template)
            .map(|(ciphertext, key)| (key, peer.decapsulate(&ciphertext)))
    };
    let received = |template: &[Attribute]| {
        let (ciphertext, secret) = peer.encapsulate();
        session.decapsulate(private, &ciphertext, template).map(|key| (key, secret))
    };
    let aes = number(CKA_KEY_TYPE, CKK_AES);
    for (name, make) in [("sent", &sent as &dyn Fn(&[Attribute]) -> _), ("received", &received)] {
        let (key, _) = make(&[number(CKA_CLASS, CKO_SECRET_KEY)]).unwrap();
        assert_eq!(session.get(key, CKA_KEY_TYPE).unwrap(), CKK_GENERIC_SECRET.to_ne_bytes());
        let history = [CKA_EXTRACTABLE, CKA_LOCAL, CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE];
        assert_eq!(history.map(|kind| session.is(key, kind)), [true, false, false, false]);

        let (key, secret) = make(&[aes.clone(), number(CKA_VALUE_LEN, 16)]).unwrap();
        assert_eq!(session.get(key, CKA_VALUE).unwrap(), secret[16..]);
        for protection in [flag(CKA_SENSITIVE, true), flag(CKA_TOKEN, true)] {
            let (key, secret) = make(&[aes.clone(), protection, bytes(CKA_LABEL, name)]).unwrap();
            session.assert_holds(key, &secret);
        }
        assert_eq!(token.store.key(name).unwrap().origin(), Origin::Imported);

        let before = session.secret_keys();
        for (template, error) in [
            (vec![number(CKA_VALUE_LEN, 33)], CKR_TEMPLATE_INCONSISTENT),
            (vec![aes.clone(), number(CKA_VALUE_LEN, 20)], CKR_TEMPLATE_INCONSISTENT),
            (vec![number(CKA_CLASS, CKO_PRIVATE_KEY)], CKR_TEMPLATE_INCONSISTENT),
            (vec![bytes(CKA_VALUE, [0; 32])], CKR_TEMPLATE_INCONSISTENT),
            (vec![flag(CKA_TOKEN, true), flag(CKA_EXTRACTABLE, true)], CKR_TEMPLATE_INCONSISTENT),
            (vec![flag(CKA_DECAPSULATE, true)], CKR_ATTRIBUTE_TYPE_INVALID),
        ] {
            assert_eq!(make(&template).err(), Some(error), "{template:?}");
        }
        assert_eq!(session.secret_keys(), before);
    }
    let (reader, stored) = (Session::open(0), [flag(CKA_TOKEN, true)]);
    assert_eq!(reader.encapsulate(public, &stored).err(), Some(CKR_SESSION_READ_ONLY));
    assert_eq!(reader.decapsulate(private, &[0; 1088], &stored), Err(CKR_SESSION_READ_ONLY));
}

#[test]
fn size_queries_and_short_buffers_make_no_key() {
    let (_token, session) = Token::start();
    for (made, set) in KEM.iter().enumerate() {
        let [private, public] = session.generate_set(set, &[], &[]).unwrap();
        let needed = set.output_len as CK_ULONG;
        let (mut out, mut length, mut key) = (vec![0xaa; set.output_len + 1], needed - 1, 0);
        let mut encapsulate = |out, key| {
            let how = &mut plain(CKM_ML_KEM);
            (
                call!(3.2 C_EncapsulateKey(session.0, how, public, null_mut(), 0, out, &mut length, key)),
                length,
            )
        };
        assert_eq!(
            encapsulate(out.as_mut_ptr(), &raw mut key),
            (Err(CKR_BUFFER_TOO_SMALL), needed)
        );
        assert_eq!(encapsulate(null_mut(), &raw mut key), (Ok(()), needed));
        assert_eq!(encapsulate(null_mut(), null_mut()), (Ok(()), needed));
        assert_eq!(encapsulate(out.as_mut_ptr(), null_mut()).0, Err(CKR_ARGUMENTS_BAD));
        assert!(
            key == 0 && session.secret_keys() == 2 * made && out.iter().all(|&byte| byte == 0xaa)
        );
        assert_eq!(encapsulate(out.as_mut_ptr(), &raw mut key), (Ok(()), needed));
        assert_eq!(out.pop(), Some(0xaa));
        assert_eq!(
            session.decapsulated(private, &out).unwrap(),
            session.get(key, CKA_VALUE).unwrap()
        );
    }
}

#[test]
fn bad_mechanisms_keys_and_pointers_are_refused() {
    let (_token, session) = Token::start();
    let [private, public] = session.generate_set(&KEM[0], &[flag(CKA_DERIVE, true)], &[]).unwrap();
    let signing = session.generate_set(
        &DSA[0],
        &[flag(CKA_DECAPSULATE, true)],
        &[flag(CKA_ENCAPSULATE, true)],
    );
    let (s, mut text, mut n, mut key) = (session.0, [0; 1088], 1088, 0);
    let (text, kem) = (text.as_mut_ptr(), plain(CKM_ML_KEM));
    for (mut how, [private, public], error) in [
        (kem, [public, private], CKR_KEY_FUNCTION_NOT_PERMITTED),
        (kem, signing.unwrap(), CKR_KEY_TYPE_INCONSISTENT),
        (kem, [0, 0], CKR_KEY_HANDLE_INVALID),
        (with(CKM_ML_KEM, &0u64), [private, public], CKR_MECHANISM_PARAM_INVALID),
        (plain(CKM_RSA_PKCS), [private, public], CKR_MECHANISM_INVALID),
    ] {
        let outcomes = [
            call!(3.2 C_EncapsulateKey(s, &mut how, public, null_mut(), 0, text, &mut n, &mut key)),
            call!(3.2 C_DecapsulateKey(s, &mut how, private, null_mut(), 0, text, n, &mut key)),
        ];
        assert_eq!(outcomes, [Err(error); 2]);
    }
    let how = &mut { kem };
    let outcomes = [
        call!(3.2 C_EncapsulateKey(s, null_mut(), public, null_mut(), 0, text, &mut n, &mut key)),
        call!(3.2 C_EncapsulateKey(s, how, public, null_mut(), 1, text, &mut n, &mut key)),
        call!(3.2 C_EncapsulateKey(s, how, public, null_mut(), 0, text, null_mut(), &mut key)),
        call!(3.2 C_DecapsulateKey(s, null_mut(), private, null_mut(), 0, text, n, &mut key)),
        call!(3.2 C_DecapsulateKey(s, how, private, null_mut(), 1, text, n, &mut key)),
        call!(3.2 C_DecapsulateKey(s, how, private, null_mut(), 0, null_mut(), n, &mut key)),
        call!(3.2 C_DecapsulateKey(s, how, private, null_mut(), 0, text, n, null_mut())),
    ];
    assert_eq!(outcomes, [Err(CKR_ARGUMENTS_BAD); 7]);

    let peer = CK_ECDH1_DERIVE_PARAMS {
        kdf: CKD_NULL,
        pPublicData: text,
        ulPublicDataLen: 32,
        ..Default::default()
    };
    assert_eq!(session.derive(kem, private, &[]), Err(CKR_MECHANISM_INVALID));
    assert_eq!(
        session.derive(with(CKM_ECDH1_DERIVE, &peer), private, &[]),
        Err(CKR_KEY_TYPE_INCONSISTENT)
    );
    assert_eq!(session.secret_keys(), 0);
}
