//! The objects of ML-DSA and ML-KEM, against OpenSSL 4.

use crate::peer::{Peer, Set, SETS};
use crate::secrets::secret;
use crate::token::*;
use cryptoki_sys::*;
use std::time::{Duration, UNIX_EPOCH};
use tinkey::{KeyWrap, Origin, Policy, PrivateKey, Use};

impl Session {
    /// Has OpenSSL check a signature of the private key, or encapsulate for it.
    #[track_caller]
    fn assert_is_half_of(self, private: CK_OBJECT_HANDLE, peer: &Peer) {
        if peer.set.family == CKK_ML_DSA {
            assert!(peer.verifies(
                b"data",
                &[],
                &self.sign(plain(CKM_ML_DSA), private, b"data").unwrap()
            ));
        } else {
            let (ciphertext, secret) = peer.encapsulate();
            assert_eq!(self.decapsulated(private, &ciphertext), Ok(secret));
        }
    }

    /// Signs or decapsulates.
    fn try_out(self, set: &Set, private: CK_OBJECT_HANDLE) -> Result {
        match set.family {
            CKK_ML_DSA => self.sign(plain(CKM_ML_DSA), private, b""),
            _ => self.decapsulated(private, &vec![0; set.output_len]),
        }
        .map(drop)
    }

    /// OpenSSL with the public key of either half.
    fn peer(self, set: &'static Set, key: CK_OBJECT_HANDLE) -> Peer {
        Peer::of_public(set, &self.get(key, CKA_PUBLIC_KEY_INFO).unwrap())
    }
}

/// The attribute that allows the private key its one use.
fn permission(set: &Set) -> CK_ATTRIBUTE_TYPE {
    if set.family == CKK_ML_DSA {
        CKA_SIGN
    } else {
        CKA_DECAPSULATE
    }
}

#[test]
fn a_key_of_the_store_has_two_halves_and_keeps_its_secrets() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    for set in SETS {
        let peer = Peer::generate(set);
        let [private, public] = peer.put_on(&token, session);
        let get = |key, kind| session.get(key, kind).unwrap();
        for key in [private, public] {
            assert_eq!(get(key, CKA_KEY_TYPE), set.family.to_ne_bytes());
            assert_eq!(get(key, CKA_PARAMETER_SET), set.number.to_ne_bytes());
            assert_eq!(get(key, CKA_PUBLIC_KEY_INFO), peer.info());
            assert_eq!(session.get(key, CKA_EC_POINT), Err(CKR_ATTRIBUTE_TYPE_INVALID));
        }
        assert_eq!(session.find(&[bytes(CKA_VALUE, peer.public())]), [public]);
        for (kind, value) in [(CKA_SEED, peer.seed()), (CKA_VALUE, peer.expanded())] {
            assert_eq!(session.get(private, kind), Err(CKR_ATTRIBUTE_SENSITIVE));
            assert_eq!(session.find(&[bytes(kind, value)]), []);
        }
        assert_eq!(session.get(public, CKA_SEED), Err(CKR_ATTRIBUTE_TYPE_INVALID));

        let allowed = |key, kinds: [_; 5]| kinds.map(|kind| session.is(key, kind));
        let signs = set.family == CKK_ML_DSA;
        let uses = [signs, !signs, false, false, false];
        assert_eq!(
            allowed(private, [CKA_SIGN, CKA_DECAPSULATE, CKA_DERIVE, CKA_DECRYPT, CKA_UNWRAP]),
            uses
        );
        assert_eq!(
            allowed(public, [CKA_VERIFY, CKA_ENCAPSULATE, CKA_DERIVE, CKA_ENCRYPT, CKA_WRAP]),
            uses
        );
        assert_eq!(get(private, CKA_ALLOWED_MECHANISMS) == CKM_ML_KEM.to_ne_bytes(), !signs);
        session.assert_is_half_of(private, &peer);
    }
    let rsa = session.key("rsa");
    assert!(
        !session.is(rsa, CKA_DECAPSULATE)
            && !session.is(session.object(CKO_PUBLIC_KEY, "rsa"), CKA_ENCAPSULATE)
    );
    for kind in [CKA_SEED, CKA_PARAMETER_SET] {
        assert_eq!(session.get(rsa, kind), Err(CKR_ATTRIBUTE_TYPE_INVALID));
    }
}

#[test]
fn generated_keys_work_in_a_session_and_on_the_token_and_survive_a_rekey() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    let mut peers = Vec::new();
    for set in SETS {
        let stored =
            [flag(CKA_TOKEN, true), bytes(CKA_LABEL, set.name), flag(permission(set), true)];
        for template in [&[][..], &stored] {
            let [private, public] = session.generate_set(set, template, &[]).unwrap();
            let peer = session.peer(set, public);
            assert_eq!(session.get(public, CKA_VALUE), Ok(peer.public()));
            assert_eq!(
                session.get(private, CKA_KEY_GEN_MECHANISM).unwrap(),
                set.generator().to_ne_bytes()
            );
            assert!(session.is(private, CKA_NEVER_EXTRACTABLE) && session.is(public, CKA_LOCAL));
            session.assert_is_half_of(private, &peer);
            peers.extend((!template.is_empty()).then_some(peer));
        }
        let key = token.store.key(set.name).unwrap();
        assert_eq!((key.key_type(), key.origin()), (set.key_type, Origin::Generated));
    }
    token.store.rekey(&token.hsm, PASSPHRASE.as_bytes()).unwrap();
    let session = finalize().and_then(|()| initialize()).unwrap();
    assert_eq!(session.labels().len(), 1 + SETS.len());
    for peer in peers {
        session.assert_is_half_of(session.key(peer.set.name), &peer);
        // The public half stays, as an object of its own.
        session.destroy(session.key(peer.set.name)).unwrap();
        assert_eq!(
            session.get(session.object(CKO_PUBLIC_KEY, peer.set.name), CKA_VALUE),
            Ok(peer.public())
        );
    }
}

#[test]
fn generation_refuses_what_it_cannot_honour() {
    let (_token, session) = Token::start();
    let of = |set| number(CKA_PARAMETER_SET, set);
    let (dsa, kem) = (plain(CKM_ML_DSA_KEY_PAIR_GEN), plain(CKM_ML_KEM_KEY_PAIR_GEN));
    let good = of(CKP_ML_DSA_65);
    for (how, private, public, error) in [
        (dsa, vec![], vec![], CKR_TEMPLATE_INCOMPLETE),
        (dsa, vec![], vec![of(0)], CKR_PARAMETER_SET_NOT_SUPPORTED),
        (dsa, vec![], vec![of(4)], CKR_PARAMETER_SET_NOT_SUPPORTED),
        (kem, vec![], vec![of(CKP_ML_KEM_512)], CKR_PARAMETER_SET_NOT_SUPPORTED),
        (dsa, vec![], vec![bytes(CKA_PARAMETER_SET, [2, 0, 0, 0])], CKR_ATTRIBUTE_VALUE_INVALID),
        (
            with(CKM_ML_DSA_KEY_PAIR_GEN, &0u64),
            vec![],
            vec![good.clone()],
            CKR_MECHANISM_PARAM_INVALID,
        ),
        (plain(CKM_ML_DSA), vec![], vec![good.clone()], CKR_MECHANISM_INVALID),
    ] {
        assert_eq!(session.generate_by(how, &private, &public), Err(error), "{public:?}");
    }
    for (how, private) in [
        (dsa, of(CKP_ML_DSA_44)),
        (dsa, number(CKA_KEY_TYPE, CKK_ML_KEM)),
        (dsa, bytes(CKA_SEED, [7; 32])),
        (dsa, flag(CKA_EXTRACTABLE, true)),
        (dsa, flag(CKA_SIGN, false)),
        (kem, flag(CKA_DECAPSULATE, false)),
        (kem, number(CKA_ALLOWED_MECHANISMS, CKM_ECDH1_DERIVE)),
    ] {
        let template = [private, flag(CKA_TOKEN, true)];
        let outcome = session.generate_by(how, &template, std::slice::from_ref(&good));
        assert_eq!(outcome, Err(CKR_TEMPLATE_INCONSISTENT), "{template:?}");
    }
    let limit = [bytes(CKA_DECAPSULATE_TEMPLATE, [])];
    assert_eq!(session.generate_by(kem, &limit, &[good]), Err(CKR_ATTRIBUTE_TYPE_INVALID));
    assert_eq!(session.labels(), ["rsa"]);
}

#[test]
fn a_private_key_is_created_from_its_seed() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    for set in SETS {
        let (peer, other) = (Peer::generate(set), Peer::generate(set));
        let create = |more: &[Attribute]| session.create(&set.template(CKO_PRIVATE_KEY, more));
        let (seed, expanded) = (bytes(CKA_SEED, peer.seed()), bytes(CKA_VALUE, peer.expanded()));
        let info = |peer: &Peer| bytes(CKA_PUBLIC_KEY_INFO, peer.info());
        let stored = [flag(CKA_TOKEN, true), bytes(CKA_LABEL, set.name)];
        for more in [&[][..], &[&[expanded.clone(), info(&peer)][..], &stored].concat()] {
            let key = create(&[more, std::slice::from_ref(&seed)].concat()).unwrap();
            assert!(!session.is(key, CKA_LOCAL));
            session.assert_is_half_of(key, &peer);
        }
        let record = token.store.key_record(set.name, &token.store.key(set.name).unwrap()).unwrap();
        assert!(record.parts.is_empty(), "the record keeps nothing of the template");

        token.said();
        assert_eq!(create(&[expanded]), Err(CKR_TEMPLATE_INCOMPLETE));
        assert!(token.said().contains("needs its seed, CKA_SEED"));
        for length in [0, set.seed_len() - 1, set.seed_len() + 1, 96 - set.seed_len()] {
            assert_eq!(
                create(&[bytes(CKA_SEED, vec![1; length])]),
                Err(CKR_ATTRIBUTE_VALUE_INVALID)
            );
        }
        let mut flipped = peer.expanded();
        *flipped.last_mut().unwrap() ^= 1;
        for (wrong, error) in [
            (bytes(CKA_VALUE, other.expanded()), CKR_ATTRIBUTE_VALUE_INVALID),
            (bytes(CKA_VALUE, flipped), CKR_ATTRIBUTE_VALUE_INVALID),
            (bytes(CKA_VALUE, &peer.expanded()[1..]), CKR_ATTRIBUTE_VALUE_INVALID),
            (info(&other), CKR_TEMPLATE_INCONSISTENT),
            (bytes(CKA_PRIME_1, [3]), CKR_TEMPLATE_INCONSISTENT),
            (bytes(CKA_EC_PARAMS, [5, 0]), CKR_ATTRIBUTE_TYPE_INVALID),
        ] {
            assert_eq!(create(&[seed.clone(), wrong]), Err(error));
        }
    }
    assert_eq!(session.labels().len(), 1 + 2 * SETS.len());
}

#[test]
fn a_private_key_is_unwrapped_from_pkcs8_that_has_its_seed() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    let kek = PrivateKey::from_secret(tinkey::KeyType::Aes256, &[7; 32]).unwrap();
    let unwrapping = session.create(&secret(CKK_AES, &[bytes(CKA_VALUE, [7; 32])])).unwrap();
    let kek = token.hsm.import(&kek).unwrap();
    for set in SETS {
        let peer = Peer::generate(set);
        let unwrap = |form, template: &[Attribute]| {
            let wrapped = token.hsm.wrap_key(&kek, KeyWrap::RFC_5649, &peer.pkcs8(form)).unwrap();
            session.unwrap(plain(CKM_AES_KEY_WRAP_KWP), unwrapping, &wrapped, template)
        };
        let template = set.template(CKO_PRIVATE_KEY, &[]);
        session.assert_is_half_of(unwrap("seed-only", &template).unwrap(), &peer);
        let another =
            [number(CKA_CLASS, CKO_PRIVATE_KEY), number(CKA_PARAMETER_SET, set.number % 3 + 1)];
        assert_eq!(unwrap("seed-only", &another), Err(CKR_TEMPLATE_INCONSISTENT));
        // AES wraps up to 4000 bytes.
        if peer.expanded().len() < 3900 {
            session.assert_is_half_of(unwrap("seed-priv", &template).unwrap(), &peer);
            assert_eq!(unwrap("priv-only", &template), Err(CKR_WRAPPED_KEY_INVALID));
        }
    }
}

#[test]
fn a_public_key_is_an_object_of_its_own() {
    let Some((_token, mut session)) = Token::start_with_openssl4() else { return };
    for set in SETS {
        let peer = Peer::generate(set);
        let create = |more: &[Attribute]| session.create(&set.template(CKO_PUBLIC_KEY, more));
        assert_eq!(create(&[]), Err(CKR_TEMPLATE_INCOMPLETE));
        let mut wrong = vec![vec![], peer.public()[1..].into(), peer.info()];
        // No number of ML-KEM's key reaches the modulus.
        wrong.extend((set.family == CKK_ML_KEM).then(|| vec![0xff; set.public_len]));
        for value in wrong {
            assert_eq!(create(&[bytes(CKA_VALUE, value)]), Err(CKR_ATTRIBUTE_VALUE_INVALID));
        }
        let value = bytes(CKA_VALUE, peer.public());
        let without_set =
            [number(CKA_CLASS, CKO_PUBLIC_KEY), number(CKA_KEY_TYPE, set.family), value.clone()];
        assert_eq!(session.create(&without_set), Err(CKR_TEMPLATE_INCOMPLETE));
        create(&[value, flag(CKA_TOKEN, true), bytes(CKA_LABEL, set.name)]).unwrap();

        session = finalize().and_then(|()| initialize()).unwrap();
        let key = session.object(CKO_PUBLIC_KEY, set.name);
        assert_eq!(session.get(key, CKA_PUBLIC_KEY_INFO), Ok(peer.info()));
        for fixed in [bytes(CKA_VALUE, vec![0; set.public_len]), number(CKA_PARAMETER_SET, 9)] {
            assert_eq!(session.set(key, &[fixed]), Err(CKR_ATTRIBUTE_READ_ONLY));
        }
        let check = || match set.family {
            CKK_ML_DSA => session.verify(plain(CKM_ML_DSA), key, b"data", &peer.sign(b"data", &[])),
            _ => session.encapsulate(key, &[]).map(|(ciphertext, secret)| {
                assert_eq!(session.get(secret, CKA_VALUE), Ok(peer.decapsulate(&ciphertext)));
            }),
        };
        assert_eq!(check(), Ok(()));
        session.set(key, &[flag(CKA_VERIFY, false), flag(CKA_ENCAPSULATE, false)]).unwrap();
        assert_eq!(check(), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
    }
}

#[test]
fn the_policy_and_the_allowed_mechanisms_bind_these_keys() {
    let (token, session) = Token::start();
    for (set, only_use) in [(&SETS[0], Use::Sign), (&SETS[3], Use::Derive)] {
        // `CKA_DERIVE` is not what allows a key to decapsulate.
        let template = [
            flag(CKA_TOKEN, true),
            bytes(CKA_LABEL, set.name),
            flag(CKA_DERIVE, false),
            bytes(CKA_END_DATE, "29991231"),
        ];
        let [key, _] = session.generate_set(set, &template, &[]).unwrap();
        let policy = token.store.key(set.name).unwrap().policy().clone();
        assert!(policy.allows(only_use) && policy.not_after().is_some());
        assert_eq!(session.try_out(set, key), Ok(()));
        assert_eq!(
            session.set(key, &[flag(permission(set), false)]),
            Err(CKR_TEMPLATE_INCONSISTENT)
        );

        let ended = session.copy(key, &[flag(CKA_TOKEN, false), bytes(CKA_END_DATE, "20010101")]);
        assert_eq!(session.try_out(set, ended.unwrap()), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
        assert_eq!(session.try_out(set, key), Ok(()));
        let ended = Policy::new().with_not_after(UNIX_EPOCH + Duration::from_secs(1));
        token.store.restrict(&token.hsm, set.name, &ended).unwrap();
        token.said();
        let stored = session.find(&[
            flag(CKA_TOKEN, true),
            flag(CKA_SENSITIVE, true),
            bytes(CKA_LABEL, set.name),
        ]);
        assert_eq!(session.try_out(set, stored[0]), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
        assert!(token.said().contains("the key has expired"));
    }
    let listed = [number(CKA_ALLOWED_MECHANISMS, CKM_HASH_ML_DSA_SHA512)];
    let [key, _] = session.generate_set(&SETS[0], &listed, &[]).unwrap();
    assert_eq!(session.try_out(&SETS[0], key), Err(CKR_MECHANISM_INVALID));
    assert!(session.sign(plain(CKM_HASH_ML_DSA_SHA512), key, b"").is_ok());
}
