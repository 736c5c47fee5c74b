//! What the token shows of a store, and what it adds to one.

use crate::token::*;
use cryptoki_sys::*;
use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::{X509Builder, X509NameBuilder, X509};
use std::fs;
use std::time::{Duration, UNIX_EPOCH};
use tinkey::{Certificate, KeyType, Policy, Use};

pub const P256: &[u8] = b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
const ED25519: [&[u8]; 2] = [b"\x06\x03\x2b\x65\x70", b"\x13\x0cedwards25519"];

pub fn certificate(key: &PKey<Private>) -> X509 {
    let mut name = X509NameBuilder::new().unwrap();
    name.append_entry_by_text("CN", "example.org").unwrap();
    let mut builder = X509Builder::new().unwrap();
    builder.set_subject_name(&name.build()).unwrap();
    builder.set_not_before(&Asn1Time::days_from_now(0).unwrap()).unwrap();
    builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    builder.set_pubkey(key).unwrap();
    builder.sign(&RSA, MessageDigest::sha256()).unwrap();
    builder.build()
}

#[test]
fn a_key_its_public_key_and_its_certificate_share_an_id() {
    let (token, session) = Token::start();
    token.import("other", &ec_key(Nid::X9_62_PRIME256V1));
    let certificate = certificate(&RSA);
    let der = certificate.to_der().unwrap();
    token.store.set_certificates("rsa", &Certificate::parse_all(&der).unwrap()).unwrap();
    let objects =
        [CKO_PRIVATE_KEY, CKO_PUBLIC_KEY, CKO_CERTIFICATE].map(|c| session.object(c, "rsa"));
    let get = |i: usize, kind| session.get(objects[i], kind).unwrap();
    assert_eq!(session.find(&[bytes(CKA_ID, get(0, CKA_ID))]), objects);
    assert_eq!(get(2, CKA_VALUE), der);
    assert_eq!(get(2, CKA_SUBJECT), certificate.subject_name().to_der().unwrap());
    for i in 0..2 {
        assert_eq!(get(i, CKA_MODULUS), RSA.rsa().unwrap().n().to_vec());
        assert_eq!(get(i, CKA_PUBLIC_EXPONENT), [1, 0, 1]);
    }
}

#[test]
fn private_keys_are_sensitive() {
    let (token, session) = Token::start();
    for key_type in KeyType::GENERATED[3..].iter().filter(|own| !own.is_secret()) {
        token.store.insert(&key_type.to_string(), &token.hsm.generate(*key_type).unwrap()).unwrap();
    }
    assert_eq!(
        session.labels(),
        [
            "ed25519",
            "k163",
            "mldsa44",
            "mldsa65",
            "mldsa87",
            "mlkem1024",
            "mlkem768",
            "p256",
            "p384",
            "p521",
            "rsa",
            "secp256k1",
            "x25519"
        ]
    );
    for key in session.find(&[flag(CKA_SENSITIVE, true), flag(CKA_EXTRACTABLE, false)]) {
        for kind in [CKA_VALUE, CKA_PRIVATE_EXPONENT, CKA_PRIME_2, CKA_EXPONENT_1, CKA_COEFFICIENT]
        {
            assert_eq!(session.get(key, kind), Err(CKR_ATTRIBUTE_SENSITIVE));
        }
        assert!(!session.get(key, CKA_ALLOWED_MECHANISMS).unwrap().is_empty());
    }
    let sensitive = session.find(&[flag(CKA_SENSITIVE, true), flag(CKA_EXTRACTABLE, false)]);
    assert_eq!(sensitive.len(), session.labels().len());
}

#[test]
fn attributes_tell_a_keys_origin_and_policy() {
    let (token, session) = Token::start();
    let policy = Policy::new()
        .with_uses([Use::Sign])
        .with_not_after(UNIX_EPOCH + Duration::from_secs(86_400));
    let generated = token.hsm.generate_with_policy(KeyType::P256, &policy, None).unwrap();
    token.store.insert("generated", &generated).unwrap();
    let [generated, imported] = ["generated", "rsa"].map(|label| session.key(label));
    for kind in [CKA_LOCAL, CKA_ALWAYS_SENSITIVE, CKA_NEVER_EXTRACTABLE] {
        assert_eq!([generated, imported].map(|key| session.get(key, kind).unwrap()), [[1], [0]]);
    }
    let get = |key, kind| session.get(key, kind).unwrap();
    assert_eq!(get(generated, CKA_KEY_GEN_MECHANISM), CKM_EC_KEY_PAIR_GEN.to_ne_bytes());
    assert_eq!(get(imported, CKA_KEY_GEN_MECHANISM), CK_UNAVAILABLE_INFORMATION.to_ne_bytes());
    assert!(get(imported, CKA_START_DATE).len() == 8 && get(imported, CKA_END_DATE).is_empty());
    assert_eq!(get(generated, CKA_END_DATE), b"19700102");
    assert_eq!([CKA_SIGN, CKA_DERIVE].map(|kind| get(generated, kind)), [[1], [0]]);
    assert_eq!(
        session.sign(plain(CKM_ECDSA), generated, &[1; 32]),
        Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
    );
    assert!(token.said().contains("the key has expired"));
}

#[test]
fn a_use_that_the_policy_lacks_is_refused_as_it_starts() {
    let (token, session) = Token::start();
    token.store.restrict(&token.hsm, "rsa", &Policy::new().with_uses([Use::Sign])).unwrap();
    let (key, mut mechanism) = (session.key("rsa"), plain(CKM_RSA_X_509));
    assert_eq!(
        call!(C_DecryptInit(session.0, &mut mechanism, key)),
        Err(CKR_KEY_FUNCTION_NOT_PERMITTED)
    );
    assert_eq!(session.sign(mechanism, key, &[1; 256]), Err(CKR_KEY_FUNCTION_NOT_PERMITTED));
    session.assert_signs(key, b"data");
}

#[test]
fn points_are_octet_strings_and_ed25519_has_two_spellings() {
    let (token, session) = Token::start();
    let keys = [(ec_key(Nid::X9_62_PRIME256V1), 65), (PKey::generate_ed25519().unwrap(), 32)];
    for ((key, length), parameters) in keys.iter().zip([&[P256][..], &ED25519]) {
        let name = length.to_string();
        token.import(&name, key);
        let (public, info) =
            (session.object(CKO_PUBLIC_KEY, &name), key.public_key_to_der().unwrap());
        let point = [&[4, *length as u8], &info[info.len() - length..]].concat();
        assert_eq!(session.get(public, CKA_EC_POINT), Ok(point));
        assert_eq!(session.get(public, CKA_EC_PARAMS).unwrap(), parameters[0]);
        for spelling in parameters {
            assert_eq!(
                session.find(&[bytes(CKA_EC_PARAMS, spelling)]),
                [session.key(&name), public]
            );
        }
    }
}

#[test]
fn bad_files_hide_nothing_else() {
    let (token, session) = Token::start();
    token.write("store/damaged.key", &fs::read(token.path("store/rsa.key")).unwrap()[..500]);
    token.write("store/rsa.crt", "junk");
    fs::create_dir(token.path("store/directory.key")).unwrap();
    assert!(std::process::Command::new("mkfifo")
        .arg(token.path("store/fifo.key"))
        .status()
        .unwrap()
        .success());
    token.import("zed", &RSA);
    assert_eq!(session.labels(), ["rsa", "zed"]);
    let said = token.said();
    assert!(said.contains("\"damaged\": the key file is damaged"), "{said}");
    assert!(said.contains("fifo.key: it is no plain file"), "{said}");
    assert!(said.contains("\"rsa\": cannot read the certificate"), "{said}");
    for label in [&b"../store/rsa"[..], b"", b"\xff", b"rsa\0"] {
        assert_eq!(session.find(&[bytes(CKA_LABEL, label)]), []);
    }
}

#[test]
fn searches_follow_the_store_and_handles_keep_their_key() {
    let (token, session) = Token::start();
    let old = session.key("rsa");
    assert_eq!(session.key("rsa"), old);
    token.store.remove("rsa").unwrap();
    assert_eq!(session.find(&[]), []);
    token.import("rsa", &ec_key(Nid::SECP384R1));
    assert_ne!(session.key("rsa"), old);
    session.assert_signs(old, b"still the old key");
}

/// Counts reads, which unlike time do not depend on the machine's load.
#[test]
fn one_key_among_10_000_takes_no_more_reads() {
    let token = Token::uninitialized();
    let reads_so_far = || -> Option<u64> {
        let counts = fs::read_to_string("/proc/thread-self/io").ok()?;
        counts.lines().find_map(|line| line.strip_prefix("syscr: ")?.parse().ok())
    };
    let reads = |template: Attribute, objects| {
        let before = reads_so_far()?;
        assert_eq!(initialize().unwrap().find(&[template]).len(), objects);
        finalize().unwrap();
        Some(reads_so_far()? - before)
    };
    let relabel = |name: &str| {
        let session = initialize().unwrap();
        session
            .set(session.key(name), &[bytes(CKA_LABEL, "label"), bytes(CKA_ID, "id")])
            .and(finalize())
            .unwrap();
    };
    token.import("0", &RSA);
    relabel("rsa");
    let by_name = || {
        [(CKA_LABEL, "0", 2), (CKA_ID, "0", 2), (CKA_LABEL, "label", 1), (CKA_ID, "id", 1)]
            .map(|(kind, value, objects)| reads(bytes(kind, value), objects))
    };
    let alone = by_name();
    token.import("1", &RSA);
    token.store.set_pkcs11_id("1", b"another").unwrap();
    for i in 2..9_999 {
        // Not every key has side files, but too many for a search to read.
        if i % 10 == 0 {
            fs::hard_link(token.path("store/1.id"), token.path(&format!("store/{i}.id"))).unwrap();
        }
        fs::hard_link(token.path("store/rsa.key"), token.path(&format!("store/{i}.key"))).unwrap();
    }
    let Some(listing) = reads(number(CKA_CLASS, CKO_PRIVATE_KEY), 10_000) else {
        return tinkey_oracle::skip("the cost of a search", "this kernel does not count reads");
    };
    assert!(listing > 10_000);
    assert!(
        reads(bytes(CKA_ID, "none"), 0) > Some(1000),
        "control: this one has to mend the index"
    );
    for (alone, crowded) in alone.into_iter().flatten().zip(by_name().into_iter().flatten()) {
        assert!(crowded < alone + 10, "{crowded} reads, after {alone}");
    }
}

pub fn generate(
    session: Session,
    kind: CK_MECHANISM_TYPE,
    template: &[Attribute],
) -> Result<[CK_OBJECT_HANDLE; 2]> {
    let (raw, count, mut private, mut public) = (raw(template), len(template), 0, 0);
    call!(C_GenerateKeyPair(
        session.0,
        &mut plain(kind),
        start(&raw),
        count,
        start(&raw),
        count,
        &mut public,
        &mut private
    ))?;
    Ok([private, public])
}

#[test]
fn generated_keys_are_stored_with_their_label_and_id() {
    let (token, mut session) = Token::start();
    let curve = |parameters| bytes(CKA_EC_PARAMS, parameters);
    let cases = [
        (CKM_RSA_PKCS_KEY_PAIR_GEN, number(CKA_MODULUS_BITS, 2048), "rsa2048"),
        (CKM_EC_KEY_PAIR_GEN, curve(P256), "p256"),
        (CKM_EC_EDWARDS_KEY_PAIR_GEN, curve(ED25519[0]), "ed25519"),
        (CKM_EC_EDWARDS_KEY_PAIR_GEN, curve(ED25519[1]), "ed25519"),
        (CKM_EC_MONTGOMERY_KEY_PAIR_GEN, curve(b"\x13\x0acurve25519"), "x25519"),
    ];
    for (i, (kind, size, key_type)) in cases.into_iter().enumerate() {
        let (label, id) = (format!("clé {i}"), bytes(CKA_ID, [0xff, i as u8]));
        let template = [size, flag(CKA_TOKEN, true), bytes(CKA_LABEL, &label), id.clone()];
        let handles = generate(session, kind, &template).unwrap();
        assert_eq!(session.find(&template[2..]), handles);
        let stored = token.store.key(&label).unwrap().public_key().clone();
        assert_eq!(stored.key_type().to_string(), key_type);

        finalize().unwrap();
        session = initialize().unwrap();
        assert_eq!(session.get(session.find(&[id])[1], CKA_PUBLIC_KEY_INFO), Ok(stored.to_der()));
        token.store.remove(&label).unwrap();
    }
    assert_eq!(
        fs::read_dir(token.store.dir()).unwrap().count(),
        4,
        "the vault, the key, the index and its marker"
    );
}

#[test]
fn refused_generations_and_session_keys_leave_the_store_alone() {
    let (token, session) = Token::start();
    let p256 = |session, extra: Attribute| {
        let mut template = vec![bytes(CKA_EC_PARAMS, P256), flag(CKA_TOKEN, true)];
        template.retain(|own| own.0 != extra.0);
        generate(session, CKM_EC_KEY_PAIR_GEN, &[template, vec![extra]].concat())
    };
    for (extra, error) in [
        (flag(CKA_EXTRACTABLE, true), CKR_TEMPLATE_INCONSISTENT),
        (flag(CKA_SENSITIVE, false), CKR_TEMPLATE_INCONSISTENT),
        (flag(CKA_ALWAYS_AUTHENTICATE, true), CKR_TEMPLATE_INCONSISTENT),
        (bytes(CKA_VENDOR_DEFINED, "x"), CKR_ATTRIBUTE_TYPE_INVALID),
        (bytes(CKA_EC_PARAMS, ED25519[0]), CKR_CURVE_NOT_SUPPORTED),
    ] {
        assert_eq!(p256(session, extra), Err(error));
    }
    let small = |is_kept| {
        generate(
            session,
            CKM_RSA_PKCS_KEY_PAIR_GEN,
            &[number(CKA_MODULUS_BITS, 1024), flag(CKA_TOKEN, is_kept)],
        )
    };
    assert_eq!([true, false].map(|is_kept| small(is_kept).err()), [Some(CKR_KEY_SIZE_RANGE), None]);
    let kept = session.copy(small(false).unwrap()[0], &[flag(CKA_TOKEN, true)]);
    assert_eq!(kept, Err(CKR_TEMPLATE_INCONSISTENT));
    let reader = Session::open(0);
    assert_eq!(p256(reader, bytes(CKA_LABEL, "new")), Err(CKR_SESSION_READ_ONLY));

    let [private, _] = p256(reader, flag(CKA_TOKEN, false)).unwrap();
    assert_eq!(session.sign(plain(CKM_ECDSA), private, &[1; 32]).unwrap().len(), 64);
    call!(C_CloseSession(reader.0)).unwrap();
    assert_eq!(session.sign(plain(CKM_ECDSA), private, &[1; 32]), Err(CKR_KEY_HANDLE_INVALID));
    assert_eq!(token.store.names().unwrap(), ["rsa"]);
    session.assert_signs(session.key("rsa"), b"untouched");
}
