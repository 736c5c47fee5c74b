//! Signatures of ML-DSA and HashML-DSA, against OpenSSL 4.

use crate::peer::{Peer, DSA, KEM};
use crate::token::*;
use cryptoki_sys::*;
use fastrand::Rng;
use std::ptr::null_mut;

/// OpenSSL's name for a hash, the mechanism that names it, and the one that hashes with it and signs.
const HASHES: [(&str, CK_MECHANISM_TYPE, Option<CK_MECHANISM_TYPE>); 12] = [
    ("SHA224", CKM_SHA224, Some(CKM_HASH_ML_DSA_SHA224)),
    ("SHA256", CKM_SHA256, Some(CKM_HASH_ML_DSA_SHA256)),
    ("SHA384", CKM_SHA384, Some(CKM_HASH_ML_DSA_SHA384)),
    ("SHA512", CKM_SHA512, Some(CKM_HASH_ML_DSA_SHA512)),
    ("SHA512-224", CKM_SHA512_224, None),
    ("SHA512-256", CKM_SHA512_256, None),
    ("SHA3-224", CKM_SHA3_224, Some(CKM_HASH_ML_DSA_SHA3_224)),
    ("SHA3-256", CKM_SHA3_256, Some(CKM_HASH_ML_DSA_SHA3_256)),
    ("SHA3-384", CKM_SHA3_384, Some(CKM_HASH_ML_DSA_SHA3_384)),
    ("SHA3-512", CKM_SHA3_512, Some(CKM_HASH_ML_DSA_SHA3_512)),
    ("SHAKE128", CKM_SHAKE_128_KEY_DERIVATION, Some(CKM_HASH_ML_DSA_SHAKE128)),
    ("SHAKE256", CKM_SHAKE_256_KEY_DERIVATION, Some(CKM_HASH_ML_DSA_SHAKE256)),
];

fn in_context(context: &[u8]) -> CK_SIGN_ADDITIONAL_CONTEXT {
    CK_SIGN_ADDITIONAL_CONTEXT {
        hedgeVariant: CKH_HEDGE_REQUIRED,
        pContext: start(context),
        ulContextLen: len(context),
    }
}

fn of_hash(hash: CK_MECHANISM_TYPE, context: &[u8]) -> CK_HASH_SIGN_ADDITIONAL_CONTEXT {
    CK_HASH_SIGN_ADDITIONAL_CONTEXT {
        hedgeVariant: CKH_HEDGE_PREFERRED,
        pContext: start(context),
        ulContextLen: len(context),
        hash,
    }
}

fn random(rng: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| rng.u8(..)).collect()
}

fn sign_parts<'a>(
    session: Session,
    mut how: CK_MECHANISM,
    key: CK_OBJECT_HANDLE,
    parts: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Vec<u8>> {
    call!(C_SignInit(session.0, &mut how, key))?;
    parts
        .into_iter()
        .try_for_each(|part| call!(C_SignUpdate(session.0, start(part), len(part))))?;
    fetch(|out, length| call!(C_SignFinal(session.0, out, length)))
}

#[test]
fn the_token_and_openssl_accept_each_others_signatures() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    let mut rng = Rng::with_seed(1);
    for set in DSA {
        let peer = Peer::generate(set);
        let [private, public] = peer.put_on(&token, session);
        token.said();
        for (context_len, message_len) in [(0, 0), (0, 1000), (1, 69), (255, 137)] {
            let (context, message) = (random(&mut rng, context_len), random(&mut rng, message_len));
            let hex: String = context.iter().map(|byte| format!("{byte:02x}")).collect();
            let options =
                Vec::from_iter((context_len != 0).then(|| format!("hexcontext-string:{hex}")));
            let parameters = in_context(&context);
            let how =
                if message_len == 1000 { plain(CKM_ML_DSA) } else { with(CKM_ML_DSA, &parameters) };

            let whole = session.sign(how, private, &message).unwrap();
            let parts =
                sign_parts(session, how, private, message.chunks(rng.usize(1..200))).unwrap();
            assert!(whole != parts, "signatures are hedged");
            assert!([&whole, &parts].iter().all(|own| peer.verifies(&message, &options, own)));

            let theirs = peer.sign(&message, &options);
            assert_eq!(session.verify(how, public, &message, &theirs), Ok(()));
            let mut changed = theirs.clone();
            changed[rng.usize(..set.output_len)] ^= 1 << rng.u8(..8);
            assert!(!peer.verifies(&message, &options, &changed));
            let wrong = [
                session.verify(how, public, &message, &changed),
                session.verify(how, public, &message, &vec![0xff; set.output_len]),
                session.verify(how, public, &[&message[..], &[0]].concat(), &theirs),
                session.verify(with(CKM_ML_DSA, &in_context(b"other")), public, &message, &theirs),
                session.verify(
                    with(CKM_HASH_ML_DSA_SHA512, &parameters),
                    public,
                    &message,
                    &theirs,
                ),
            ];
            assert_eq!(wrong, [Err(CKR_SIGNATURE_INVALID); 5]);
            for cut in [&[][..], &theirs[1..], &[&theirs[..], &[0]].concat()] {
                assert_eq!(
                    session.verify(how, public, &message, cut),
                    Err(CKR_SIGNATURE_LEN_RANGE)
                );
            }
        }
        assert_eq!(token.said(), "");
    }
}

/// OpenSSL takes the string that FIPS 204 calls M′ as it is, with `message-encoding:0`.
#[test]
fn hash_ml_dsa_agrees_with_openssl_for_every_hash() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    let (mut rng, options) = (Rng::with_seed(2), ["message-encoding:0".to_owned()]);
    let peers: Vec<_> =
        DSA.iter().map(Peer::generate).map(|peer| (peer.put_on(&token, session), peer)).collect();
    for ((name, hash, hashing), ([private, public], peer)) in
        HASHES.into_iter().zip(peers.iter().cycle())
    {
        let context_len = if hash == CKM_SHA256 { 0 } else { rng.usize(1..=255) };
        let (context, message) = (random(&mut rng, context_len), random(&mut rng, 500));
        let (oid, digest) = peer.digest(name, &message);
        let framed = [&[1, context_len as u8][..], &context, &oid, &digest].concat();
        let theirs = peer.sign(&framed, &options);

        let (named, unnamed) = (of_hash(hash, &context), in_context(&context));
        let of_digest = with(CKM_HASH_ML_DSA, &named);
        let of_message =
            hashing.map(|kind| if context.is_empty() { plain(kind) } else { with(kind, &unnamed) });
        for (how, data) in
            [(of_digest, &digest)].into_iter().chain(of_message.map(|how| (how, &message)))
        {
            let ours = sign_parts(session, how, *private, data.chunks(19)).unwrap();
            assert!(peer.verifies(&framed, &options, &ours), "{name}");
            assert_eq!(session.verify(how, *public, data, &theirs), Ok(()), "{name}");
            assert_eq!(
                session.verify(how, *public, &vec![0; data.len()], &theirs),
                Err(CKR_SIGNATURE_INVALID)
            );
        }
        for length in [0, digest.len() - 1, digest.len() + 1] {
            assert_eq!(
                session.sign(of_digest, *private, &message[..length]),
                Err(CKR_DATA_LEN_RANGE)
            );
            assert_eq!(
                session.verify(of_digest, *public, &message[..length], &theirs),
                Err(CKR_DATA_LEN_RANGE)
            );
        }
    }
}

/// The mechanisms that gather their data stop at 64 MiB.
#[test]
fn a_message_in_parts_has_no_limit() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    let peer = Peer::generate(&DSA[0]);
    let ([private, _], part) =
        (peer.put_on(&token, session), random(&mut Rng::with_seed(3), 1 << 20));
    let signature = sign_parts(session, plain(CKM_ML_DSA), private, [&part[..]; 65]).unwrap();
    assert!(peer.verifies(&part.repeat(65), &[], &signature));
}

#[test]
fn bad_parameters_and_keys_are_refused() {
    let (token, session) = Token::start();
    let [private, public] = session.generate_set(&DSA[0], &[], &[]).unwrap();
    let signature = session.sign(plain(CKM_ML_DSA), private, b"").unwrap();
    let (long, good) = ([0; 256], in_context(b""));
    let lost = CK_SIGN_ADDITIONAL_CONTEXT { pContext: null_mut(), ulContextLen: 1, ..good };
    for how in [
        with(CKM_ML_DSA, &in_context(&long)),
        with(CKM_ML_DSA, &lost),
        with(CKM_ML_DSA, &of_hash(CKM_SHA256, b"")),
        CK_MECHANISM { pParameter: null_mut(), ..with(CKM_ML_DSA, &good) },
        with(CKM_HASH_ML_DSA_SHA256, &in_context(&long)),
        plain(CKM_HASH_ML_DSA),
        with(CKM_HASH_ML_DSA, &good),
        with(CKM_HASH_ML_DSA, &of_hash(CKM_SHA256, &long)),
        with(CKM_HASH_ML_DSA, &of_hash(CKM_SHA_1, b"")),
    ] {
        assert_eq!(session.sign(how, private, &[0; 32]), Err(CKR_MECHANISM_PARAM_INVALID));
        assert_eq!(
            session.verify(how, public, &[0; 32], &signature),
            Err(CKR_MECHANISM_PARAM_INVALID)
        );
    }
    for variant in [CKH_DETERMINISTIC_REQUIRED, 3] {
        let pure = CK_SIGN_ADDITIONAL_CONTEXT { hedgeVariant: variant, ..good };
        let hashed =
            CK_HASH_SIGN_ADDITIONAL_CONTEXT { hedgeVariant: variant, ..of_hash(CKM_SHA256, b"") };
        for how in [
            with(CKM_ML_DSA, &pure),
            with(CKM_HASH_ML_DSA_SHA256, &pure),
            with(CKM_HASH_ML_DSA, &hashed),
        ] {
            token.said();
            assert_eq!(session.sign(how, private, &[0; 32]), Err(CKR_MECHANISM_PARAM_INVALID));
            assert!(token.said().contains("only hedged signatures"));
        }
        assert_eq!(session.verify(with(CKM_ML_DSA, &pure), public, b"", &signature), Ok(()));
    }
    let [kem, _] = session.generate_set(&KEM[0], &[], &[]).unwrap();
    for (kind, key, error) in [
        (CKM_ML_DSA, public, CKR_KEY_FUNCTION_NOT_PERMITTED),
        (CKM_ML_DSA, kem, CKR_KEY_TYPE_INCONSISTENT),
        (CKM_ML_DSA, session.key("rsa"), CKR_KEY_TYPE_INCONSISTENT),
        (CKM_EDDSA, private, CKR_KEY_TYPE_INCONSISTENT),
        (CKM_ML_KEM, kem, CKR_MECHANISM_INVALID),
    ] {
        assert_eq!(session.sign(plain(kind), key, b""), Err(error));
    }
}

#[test]
fn size_queries_and_short_buffers_do_not_take_the_message_twice() {
    let Some((token, session)) = Token::start_with_openssl4() else { return };
    for set in DSA {
        let peer = Peer::generate(set);
        let ([private, _], mut context) = (peer.put_on(&token, session), *b"ours");
        call!(C_SignInit(session.0, &mut with(CKM_ML_DSA, &in_context(&context)), private))
            .unwrap();
        // The library has its own copy by now.
        context.fill(0);
        let needed = set.output_len as CK_ULONG;
        let (mut out, mut length) = (vec![0xaa; set.output_len + 1], needed - 1);
        let mut sign =
            |out| (call!(C_Sign(session.0, start(b"data"), 4, out, &mut length)), length);
        assert_eq!(sign(out.as_mut_ptr()), (Err(CKR_BUFFER_TOO_SMALL), needed));
        assert!(out.iter().all(|&byte| byte == 0xaa));
        assert_eq!([null_mut(), out.as_mut_ptr()].map(&mut sign), [(Ok(()), needed); 2]);
        assert_eq!(out.pop(), Some(0xaa));
        assert!(peer.verifies(b"data", &["context-string:ours".into()], &out));
    }
}
