//! Creating, changing, copying and destroying objects.

use crate::objects::{certificate, generate, P256};
use crate::token::*;
use cryptoki_sys::*;
use std::fs;
use std::os::unix::fs::{chown, symlink, MetadataExt, PermissionsExt};
use tinkey::{Certificate, Hsm, Use};

fn data(label: &str, value: &[u8], more: &[Attribute]) -> Vec<Attribute> {
    [&[number(CKA_CLASS, CKO_DATA), bytes(CKA_LABEL, label), bytes(CKA_VALUE, value)], more]
        .concat()
}

fn on_token() -> Attribute {
    flag(CKA_TOKEN, true)
}

fn restart() -> Session {
    finalize().and_then(|()| initialize()).unwrap()
}

#[test]
fn labels_are_free_text_and_names_stay_safe() {
    let (token, session) = Token::start();
    let labels: [&[u8]; 6] = [b"rsa", b"../outside", b"a\nb\0", b"\xff", &[b'x'; 300], b"index"];
    for label in labels {
        generate(
            session,
            CKM_EC_KEY_PAIR_GEN,
            &[bytes(CKA_EC_PARAMS, P256), on_token(), bytes(CKA_LABEL, label)],
        )
        .unwrap();
    }
    let session = restart();
    let found = labels.map(|label| session.find(&[bytes(CKA_LABEL, label)]).len());
    assert_eq!(found, [4, 2, 2, 2, 2, 2]);
    let names = token.store.names().unwrap();
    assert_eq!(names.iter().filter(|name| name.starts_with("p256-")).count(), 5);
    assert!(token.store.uri(&names[1]).unwrap().contains(";id=p256-"));
}

#[test]
fn what_restricts_a_key_goes_into_its_policy_and_cannot_be_taken_back() {
    let (token, session) = Token::start();
    let key = session.key("rsa");
    session
        .set(
            key,
            &[
                flag(CKA_DECRYPT, false),
                bytes(CKA_END_DATE, "29990101"),
                bytes(CKA_LABEL, "signer"),
            ],
        )
        .unwrap();
    let policy = token.store.key("rsa").unwrap().policy().clone();
    assert_eq!((policy.uses(), policy.not_after().is_some()), (Some(vec![Use::Sign]), true));
    assert_eq!(session.key("signer"), key);
    for (change, error) in [
        (flag(CKA_DECRYPT, true), CKR_ATTRIBUTE_READ_ONLY),
        (bytes(CKA_END_DATE, "29990102"), CKR_ATTRIBUTE_READ_ONLY),
        (bytes(CKA_END_DATE, ""), CKR_ATTRIBUTE_READ_ONLY),
        (bytes(CKA_END_DATE, "29991301"), CKR_ATTRIBUTE_VALUE_INVALID),
        (flag(CKA_SIGN, false), CKR_TEMPLATE_INCONSISTENT),
        (flag(CKA_EXTRACTABLE, true), CKR_ATTRIBUTE_READ_ONLY),
        (flag(CKA_TOKEN, false), CKR_ATTRIBUTE_READ_ONLY),
        (bytes(CKA_VENDOR_DEFINED, "x"), CKR_ATTRIBUTE_TYPE_INVALID),
    ] {
        assert_eq!(session.set(key, &[bytes(CKA_LABEL, "lost"), change]), Err(error));
    }
    assert_eq!(Session::open(0).set(key, &[bytes(CKA_LABEL, "lost")]), Err(CKR_SESSION_READ_ONLY));
    assert_eq!(restart().labels(), ["signer"]);
}

#[test]
fn a_list_of_mechanisms_binds_the_library_and_narrows_the_policy() {
    let (token, session) = Token::start();
    let list = bytes(CKA_ALLOWED_MECHANISMS, CKM_ECDSA_SHA256.to_ne_bytes());
    generate(
        session,
        CKM_EC_KEY_PAIR_GEN,
        &[bytes(CKA_EC_PARAMS, P256), on_token(), bytes(CKA_LABEL, "new"), list],
    )
    .unwrap();
    assert_eq!(token.store.key("new").unwrap().policy().uses(), Some(vec![Use::Sign]));
    let session = restart();
    let sign = |kind| session.sign(plain(kind), session.key("new"), &[1; 32]).map(drop);
    assert_eq!([CKM_ECDSA_SHA256, CKM_ECDSA].map(sign), [Ok(()), Err(CKR_MECHANISM_INVALID)]);

    // Without its record the key would lose the list, so it is not shown at all.
    token.write("store/new.p11", &fs::read(token.path("store/new.p11")).unwrap()[..80]);
    assert_eq!(restart().labels(), ["rsa"]);
}

#[test]
fn a_private_key_is_written_with_or_without_its_primes_and_no_secret_is_stored() {
    let (token, session) = Token::start();
    let rsa = RSA.rsa().unwrap();
    let numbers = [
        (CKA_MODULUS, rsa.n()),
        (CKA_PUBLIC_EXPONENT, rsa.e()),
        (CKA_PRIVATE_EXPONENT, rsa.d()),
        (CKA_PRIME_1, rsa.p().unwrap()),
        (CKA_PRIME_2, rsa.q().unwrap()),
        (CKA_COEFFICIENT, rsa.iqmp().unwrap()),
    ];
    let numbers = numbers.map(|(kind, value)| bytes(kind, [vec![0], value.to_vec()].concat()));
    let start = [
        number(CKA_CLASS, CKO_PRIVATE_KEY),
        number(CKA_KEY_TYPE, CKK_RSA),
        on_token(),
        bytes(CKA_LABEL, "written"),
    ];
    let create = |numbers: &[Attribute]| session.create(&[&start, numbers].concat());
    for count in [6, 3] {
        let key = create(&numbers[..count]).unwrap();
        session.assert_signs(key, b"data");
        assert_eq!(session.get(key, CKA_LOCAL), Ok(vec![0]));
        assert!(fs::metadata(token.path("store/written.p11")).unwrap().len() < 200);
    }
    assert_eq!(create(&numbers[..2]), Err(CKR_TEMPLATE_INCOMPLETE));
    assert_eq!(
        create(&[&numbers[..2], &[bytes(CKA_PRIVATE_EXPONENT, [7; 256])]].concat()),
        Err(CKR_ATTRIBUTE_VALUE_INVALID)
    );
    assert_eq!(session.find(&[bytes(CKA_LABEL, "written")]).len(), 2);
}

#[test]
fn private_data_is_encrypted_and_survives_a_rekey() {
    let (token, session) = Token::start();
    let stored = |value: &[u8]| {
        let files = fs::read_dir(token.store.dir())
            .unwrap()
            .filter_map(|file| pem::parse(fs::read(file.unwrap().path()).ok()?).ok());
        files.filter(|file| file.contents().windows(value.len()).any(|part| part == value)).count()
    };
    session
        .create(&data("open", b"a public note", &[on_token(), flag(CKA_PRIVATE, false)]))
        .unwrap();
    let note = session.create(&data("note", b"a first secret", &[on_token()])).unwrap();
    session.set(note, &[bytes(CKA_VALUE, "a second secret")]).unwrap();
    assert_eq!([&b"a public note"[..], b"first secret", b"second secret"].map(stored), [1, 0, 0]);

    token.store.rekey(&token.hsm, PASSPHRASE.as_bytes()).unwrap();
    let session = restart();
    let note = session.object(CKO_DATA, "note");
    assert_eq!(session.get(note, CKA_VALUE).unwrap(), b"a second secret");
    assert_eq!(
        session.find(&[number(CKA_CLASS, CKO_DATA), bytes(CKA_VALUE, "a second secret")]),
        [note]
    );
    assert_eq!(
        session.create(&data("large", &[0; 700 << 10], &[on_token()])),
        Err(CKR_DEVICE_MEMORY)
    );
    let hsm = Hsm::unprotected(&token.store.vault().unwrap().open(PASSPHRASE.as_bytes()).unwrap())
        .unwrap();
    assert!(token.store.unseal(&hsm, &[9; 60]).is_err());
}

#[test]
fn copies_are_objects_of_their_own_and_the_prohibitions_hold() {
    let (_token, session) = Token::start();
    let original = session.create(&data("original", b"value", &[])).unwrap();
    let fixed = [CKA_MODIFIABLE, CKA_COPYABLE, CKA_DESTROYABLE].map(|kind| flag(kind, false));
    session
        .copy(original, &[&fixed[..], &[on_token(), bytes(CKA_LABEL, "copy")]].concat())
        .unwrap();
    session.destroy(original).unwrap();
    let session = restart();
    let copy = session.object(CKO_DATA, "copy");
    assert_eq!(session.get(copy, CKA_VALUE).unwrap(), b"value");
    let attempts = [
        session.set(copy, &[bytes(CKA_LABEL, "x")]),
        session.copy(copy, &[]).map(drop),
        session.destroy(copy),
    ];
    assert_eq!(attempts, [Err(CKR_ACTION_PROHIBITED); 3]);
    session.assert_signs(
        session.copy(session.key("rsa"), &[flag(CKA_TOKEN, false)]).unwrap(),
        b"data",
    );
}

#[test]
fn the_objects_of_a_key_go_one_by_one_in_any_order() {
    for order in [[0, 1, 2, 3], [2, 3, 0, 1], [3, 1, 2, 0], [2, 0, 3, 1], [1, 0, 3, 2]] {
        let (token, session) = Token::start();
        let chain = [certificate(&RSA), certificate(&ec_key(openssl::nid::Nid::SECP384R1))]
            .map(|own| own.to_pem().unwrap());
        token
            .store
            .set_certificates("rsa", &Certificate::parse_all(&chain.concat()).unwrap())
            .unwrap();
        let handles = session.find(&[]);
        let mut left = handles.clone();
        for index in order {
            session.destroy(handles[index]).unwrap();
            left.retain(|&handle| handle != handles[index]);
            let mut found = session.find(&[]);
            found.sort();
            assert_eq!(found, left, "{order:?}");
            let labelled = left.iter().filter(|&&handle| handle != handles[3]).count();
            assert_eq!(session.find(&[bytes(CKA_LABEL, "rsa")]).len(), labelled, "{order:?}");
        }
        assert_eq!(
            fs::read_dir(token.store.dir()).unwrap().count(),
            3,
            "the vault, the index and its marker"
        );
    }
}

#[test]
fn side_files_follow_a_rename_and_never_pass_to_another_key() {
    let (token, session) = Token::start();
    session.set(session.key("rsa"), &[bytes(CKA_ID, "chosen")]).unwrap();
    token.store.rename("rsa", "moved").unwrap();
    assert_eq!(session.find(&[bytes(CKA_ID, "chosen")]), [session.key("moved")]);
    token
        .store
        .set_certificates(
            "moved",
            &Certificate::parse_all(&certificate(&RSA).to_der().unwrap()).unwrap(),
        )
        .unwrap();

    token.import("other", &ec_key(openssl::nid::Nid::SECP384R1));
    fs::rename(token.path("store/other.key"), token.path("store/moved.key")).unwrap();
    assert_eq!((session.find(&[bytes(CKA_ID, "chosen")]).len(), session.find(&[]).len()), (0, 2));
}

#[test]
fn a_search_finds_what_came_without_the_index_and_what_the_first_release_wrote() {
    let (token, session) = Token::start();
    token.write("store/rsa.id", "old");
    assert_eq!(session.find(&[bytes(CKA_ID, "old")]).len(), 2);
    assert!(!token.path("store/index").exists(), "a search has changed the store");
    session.create(&data("note", b"", &[on_token()])).unwrap();
    assert_eq!(session.find(&[bytes(CKA_ID, "old")]).len(), 2);

    let file = fs::read_dir(token.store.dir()).unwrap().map(|file| file.unwrap().path());
    let file = file.filter(|path| path.extension().is_some_and(|own| own == "obj")).last().unwrap();
    // The clock of some file systems moves only with the kernel's tick.
    std::thread::sleep(std::time::Duration::from_millis(20));
    fs::copy(file, token.path("store/restored.obj")).unwrap();
    assert_eq!(session.find(&[bytes(CKA_LABEL, "note")]).len(), 2);
    let long = "k".repeat(129);
    token.import(&long, &RSA);
    assert_eq!(
        session.find(&[bytes(CKA_ID, openssl::sha::sha256(long.as_bytes()))])[0],
        session.key(&long)
    );
}

#[test]
fn a_store_that_lost_its_index_still_finds_all_that_share_a_keys_name() {
    let (token, session) = Token::start();
    session.create(&data("rsa", b"", &[on_token()])).unwrap();
    fs::remove_dir_all(token.path("store/index")).unwrap();
    assert_eq!(restart().find(&[bytes(CKA_LABEL, "rsa")]).len(), 3);
    assert!(token.path("store/index/stamp").exists());
}

#[test]
fn an_id_neither_joins_a_key_to_what_another_left_nor_parts_it_from_its_own() {
    let (token, session) = Token::start();
    let with_id = |id: &str| session.find(&[bytes(CKA_ID, id)]).len();
    session.destroy(session.key("rsa")).unwrap();
    token.import("rsa", &ec_key(openssl::nid::Nid::SECP384R1));
    assert_eq!(with_id("rsa"), 1, "the old public key alone");

    token.import("web", &RSA);
    let template = [
        number(CKA_CLASS, CKO_CERTIFICATE),
        number(CKA_CERTIFICATE_TYPE, CKC_X_509),
        bytes(CKA_VALUE, certificate(&RSA).to_der().unwrap()),
        bytes(CKA_ID, "web"),
        on_token(),
    ];
    session.create(&template).unwrap();
    token.store.rename("web", "www").unwrap();
    assert_eq!((with_id("web"), with_id("www")), (3, 0));

    token.import("mail", &RSA);
    session.set(session.key("mail"), &[bytes(CKA_ID, "mail")]).unwrap();
    token.store.rename("mail", "post").unwrap();
    assert_eq!(token.store.pkcs11_id("post").unwrap(), b"mail");
}

#[test]
fn a_copy_is_no_wider_than_its_original_has_become() {
    let (token, session) = Token::start();
    let key = session.key("rsa");
    let narrow = [flag(CKA_DECRYPT, false), bytes(CKA_LABEL, "narrow")];
    session.copy(key, &narrow).unwrap();
    fs::rename(token.path("store/narrow.key"), token.path("store/rsa.key")).unwrap();
    session.copy(key, &[bytes(CKA_LABEL, "copy")]).unwrap();
    assert_eq!(token.store.key("copy").unwrap().policy().uses(), Some(vec![Use::Sign]));
}

#[test]
fn links_in_a_store_lead_no_write_and_no_foreign_file_anywhere() {
    let (token, session) = Token::start();
    fs::create_dir(token.path("outside")).unwrap();
    symlink(token.path("outside"), token.path("store/index")).unwrap();
    session.create(&data("note", b"", &[on_token()])).unwrap();
    assert_eq!(session.find(&[bytes(CKA_LABEL, "note")]).len(), 1);
    assert_eq!(fs::read_dir(token.path("outside")).unwrap().count(), 0);

    token.write("own", "mine");
    symlink(token.path("own"), token.path("store/rsa.id")).unwrap();
    assert_eq!(token.store.pkcs11_id("rsa").unwrap(), b"mine");
    if fs::metadata(token.store.dir()).unwrap().uid() == 0 {
        chown(token.path("own"), Some(1), None).unwrap();
    } else {
        fs::remove_file(token.path("store/rsa.id")).unwrap();
        symlink("/etc/passwd", token.path("store/rsa.id")).unwrap();
    }
    assert!(token.store.pkcs11_id("rsa").is_err());
}

#[test]
fn a_record_keeps_its_mode_when_it_changes() {
    let (token, session) = Token::start();
    let (key, record) = (session.key("rsa"), token.path("store/rsa.p11"));
    let mode = || fs::metadata(&record).unwrap().mode() & 0o777;
    session.set(key, &[bytes(CKA_ID, "one")]).unwrap();
    assert_eq!(mode(), 0o644);
    fs::set_permissions(&record, fs::Permissions::from_mode(0o660)).unwrap();
    session.set(key, &[bytes(CKA_ID, "two")]).unwrap();
    assert_eq!(mode(), 0o660);
}

/// Whatever is accepted reads back in a later run, and nothing panics.
#[test]
fn random_templates_are_honoured_or_refused() {
    let (_token, mut session) = Token::start();
    let der = certificate(&RSA).to_der().unwrap();
    let starts = [
        data("", b"", &[])[..1].to_vec(),
        vec![number(CKA_CLASS, CKO_CERTIFICATE), bytes(CKA_VALUE, der)],
        vec![
            number(CKA_CLASS, CKO_PRIVATE_KEY),
            number(CKA_KEY_TYPE, CKK_EC),
            bytes(CKA_EC_PARAMS, P256),
            bytes(CKA_VALUE, [7]),
        ],
        vec![
            number(CKA_CLASS, CKO_PUBLIC_KEY),
            number(CKA_KEY_TYPE, CKK_RSA),
            bytes(CKA_MODULUS, [0xff; 128]),
            bytes(CKA_PUBLIC_EXPONENT, [3]),
        ],
    ];
    let kinds: Vec<_> = (2..0x13)
        .chain(0x80..0x8d)
        .chain(0x101..0x112)
        .chain(0x162..0x173)
        .chain([0x202, 0x210])
        .collect();
    let values: [&[u8]; 6] = [&[0], &[1], b"", b"20300101", &[1, 0, 0, 0, 0, 0, 0, 0], b"text"];
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(17), 0);
    for round in 0u32..600 {
        let extra = bytes(*random.choice(&kinds).unwrap(), random.choice(values).unwrap());
        let label = bytes(CKA_LABEL, round.to_le_bytes());
        let template =
            [&starts[round as usize % 4][..], &[on_token(), label.clone(), extra.clone()]].concat();
        match session.create(&template) {
            Err(error) => assert!(error != CKR_GENERAL_ERROR && session.find(&[label]).is_empty()),
            Ok(_) => {
                session = restart();
                let [object] = session.find(&[label])[..] else { panic!("{template:x?} is lost") };
                let read = session.get(object, extra.0).unwrap();
                assert_eq!(read, extra.1, "{template:x?}");
                accepted += 1;
            }
        }
    }
    assert!(accepted > 30, "{accepted}");
}
