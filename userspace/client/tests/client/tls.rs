//! The example server on rustls, against OpenSSL's client.

#[path = "../../examples/https.rs"]
#[allow(dead_code, reason = "its `main` needs the device")]
mod https;

use crate::curves::{import, openssl_key};
use crate::lattice::{Pair, SIGNERS};
use crate::support::{assert_fails, hsm};
use openssl::pkey::{Id, PKey, Private};
use openssl::ssl::{SslConnector, SslMethod, SslVersion};
use openssl::x509::{X509Name, X509};
use openssl::{asn1::Asn1Time, hash::MessageDigest};
use rustls::sign::CertifiedKey;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::{fs, thread};
use tinkey::rustls::certified_key;
use tinkey::{Certificate, Error, Hsm, KeyType, Store};

fn self_signed(key: &PKey<Private>) -> X509 {
    let (mut name, mut builder) = (X509Name::builder().unwrap(), X509::builder().unwrap());
    name.append_entry_by_text("CN", "localhost").unwrap();
    let name = name.build();
    builder.set_subject_name(&name).unwrap();
    builder.set_issuer_name(&name).unwrap();
    builder.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    builder.set_pubkey(key).unwrap();
    let hashed = key.id() != Id::ED25519;
    builder
        .sign(key, if hashed { MessageDigest::sha256() } else { MessageDigest::null() })
        .unwrap();
    builder.build()
}

/// Adds a key and its certificate under the type's name.
fn provision(hsm: &Hsm, store: &Store, key_type: KeyType) -> X509 {
    let (theirs, name) = (openssl_key(key_type), key_type.to_string());
    store.insert(&name, &import(hsm, &theirs)).unwrap();
    assert_fails!(certified_key(hsm.clone(), store, &name), Error::CertificateMissing(_));
    let certificate = self_signed(&theirs);
    let chain = Certificate::parse_all(&certificate.to_pem().unwrap()).unwrap();
    store.set_certificates(&name, &chain).unwrap();
    certificate
}

/// The page, or the server's error.
fn fetch(key: CertifiedKey, root: &X509, version: SslVersion, scheme: &str) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let server = thread::spawn(move || https::answer(https::config(key), listener.accept()?.0));
    let mut client = SslConnector::builder(SslMethod::tls_client()).unwrap();
    client.cert_store_mut().add_cert(root.clone()).unwrap();
    client.set_min_proto_version(Some(version)).unwrap();
    client.set_max_proto_version(Some(version)).unwrap();
    client.set_sigalgs_list(scheme).unwrap();
    let mut page = String::new();
    if let Ok(mut tls) = client.build().connect("localhost", socket) {
        tls.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        tls.read_to_string(&mut page).unwrap();
    }
    server.join().unwrap().map(|()| page)
}

#[test]
fn handshakes_complete_with_every_scheme() {
    let (hsm, dir) = (hsm(), tempfile::tempdir().unwrap());
    let store = Store::new(dir.path());
    let rsa = "RSA-PSS+SHA256 RSA-PSS+SHA384 RSA-PSS+SHA512 RSA+SHA256 RSA+SHA384 RSA+SHA512";
    for (key_type, schemes) in [
        (KeyType::Rsa { bits: 2048 }, rsa),
        (KeyType::P256, "ECDSA+SHA256"),
        (KeyType::P384, "ECDSA+SHA384"),
        (KeyType::P521, "ECDSA+SHA512"),
        (KeyType::Ed25519, "ed25519"),
    ] {
        let root = provision(&hsm, &store, key_type);
        let key = certified_key(hsm.clone(), &store, &key_type.to_string()).unwrap();
        for scheme in schemes.split(' ') {
            let versions = [SslVersion::TLS1_2, SslVersion::TLS1_3];
            for &version in &versions[..if scheme.starts_with("RSA+") { 1 } else { 2 }] {
                let page = fetch(key.clone(), &root, version, scheme).expect(scheme);
                assert!(page.ends_with("Hello from tinkey\n"), "{scheme}: {page}");
            }
        }
    }
}

#[test]
fn openssl_4_accepts_handshakes_with_ml_dsa() {
    for key_type in SIGNERS {
        let Some(pair) = Pair::new(&mut fastrand::Rng::with_seed(13), key_type) else { return };
        let root =
            pair.openssl.run("req -x509 -key key -subj /CN=localhost -config /dev/null", &[]);
        fs::write(pair.dir.path().join("root"), &root).unwrap();
        let store = Store::new(pair.dir.path());
        store
            .insert_with_certificates("www", &pair.ours, &Certificate::parse_all(&root).unwrap())
            .unwrap();
        let key = certified_key(pair.hsm, &store, "www").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = thread::spawn(move || https::answer(https::config(key), listener.accept()?.0));
        let client =
            format!("s_client -quiet -connect {address} -CAfile root -verify_return_error");
        let page = pair.openssl.run(&client, b"GET / HTTP/1.0\r\n\r\n");
        assert!(page.ends_with(b"Hello from tinkey\n"), "{key_type}");
        server.join().unwrap().unwrap();
    }
}

#[test]
fn a_failure_to_sign_reaches_the_server_with_its_cause() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::new(dir.path());
    let root = provision(&hsm(), &store, KeyType::P256);
    let key = certified_key(hsm(), &store, "p256").unwrap();
    let error = fetch(key, &root, SslVersion::TLS1_3, "ECDSA+SHA256").unwrap_err();
    assert!(error.to_string().contains("another vault"), "{error}");
}
