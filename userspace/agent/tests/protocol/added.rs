//! Keys that clients add. `ssh-add -T` has the agent sign, and checks the signature.

use crate::rig::{
    addition, ask, listed, message, signature, Rig, FAILURE, LIST, REMOVE_ALL, SUCCESS,
};
use openssl::bn::{BigNum, BigNumContext};
use openssl::ec::{EcGroup, EcPoint, PointConversionForm};
use openssl::nid::Nid;
use std::time::{Duration, Instant};
use tinkey::{KeyType, PrivateKey};

#[test]
fn each_type_signs_as_a_key_and_as_a_certificate_and_stays_out_of_the_store() {
    let rig = Rig::new();
    rig.run("new ca");
    for options in
        ["-t ed25519", "-t ecdsa -b 256", "-t ecdsa -b 384", "-t ecdsa -b 521", "-t rsa -b 2048"]
    {
        // Without -V, the certificate is valid forever.
        rig.run(&format!("new key {options}; ssh-keygen -q -s ca -I me key.pub"));
        rig.run("ssh-add key; ssh-add key; rm key");
        assert_eq!(rig.run("ssh-add -L"), rig.run("cat key.pub key-cert.pub"));
        rig.run(
            "for name in key key-cert; do
                echo data | ssh-keygen -Y sign -n test -f $name.pub >sig
                echo data | ssh-keygen -Y check-novalidate -n test -s sig
            done",
        );
        assert_eq!(rig.run("ls -A store"), "");
        rig.run("ssh-add -d key.pub key-cert.pub");
        assert!(listed(&mut rig.connect()).is_empty());
    }
}

#[test]
fn an_added_rsa_key_refuses_sha1() {
    let rig = Rig::new();
    rig.run("new key -t rsa -b 2048; ssh-add key");
    let request = |flags| [message(13, &[&rig.blob("key"), b""]), vec![0, 0, 0, flags]].concat();
    assert_eq!(ask(&mut rig.connect(), &request(0)), FAILURE);
    assert_eq!(ask(&mut rig.connect(), &request(2))[0], 14);
}

#[test]
fn a_short_scalar_and_a_comment_of_any_bytes_are_taken() {
    let rig = Rig::new();
    let (stream, context) = (&mut rig.connect(), &mut BigNumContext::new().unwrap());
    for (nid, curve, len) in
        [(Nid::X9_62_PRIME256V1, "nistp256", 31), (Nid::SECP521R1, "nistp521", 64)]
    {
        let (group, name) = (EcGroup::from_curve_name(nid).unwrap(), format!("ecdsa-sha2-{curve}"));
        let (scalar, mut point) = (vec![0x55; len], EcPoint::new(&group).unwrap());
        point.mul_generator2(&group, &BigNum::from_slice(&scalar).unwrap(), context).unwrap();
        let point = point.to_bytes(&group, PointConversionForm::UNCOMPRESSED, context).unwrap();
        let request = message(17, &[name.as_bytes(), curve.as_bytes(), &point, &scalar, b"\xff\n"]);
        assert_eq!(ask(stream, &request), SUCCESS);
        assert!(ask(stream, &LIST).ends_with(b"\xff\n"));
        rig.run(
            "ssh-add -L | head -n 1 | cut -d' ' -f1,2 >key.pub; ssh-add -T key.pub; ssh-add -D",
        );
    }
}

#[test]
fn removal_spares_other_keys_and_the_store() {
    let rig = Rig::new();
    let key = rig.add(KeyType::Ed25519);
    std::fs::write(rig.path("stored.pub"), key.public_key().to_openssh().unwrap()).unwrap();
    rig.run("new one; new two; ssh-add one two; ssh-add -d one; ssh-add -T two.pub");
    for script in ["ssh-add -T one.pub", "ssh-add -d one.pub", "ssh-add -d stored.pub"] {
        rig.refuses(script);
    }
    rig.run("ssh-add -D; ssh-add -T stored.pub");
    rig.refuses("ssh-add -T two.pub");
    assert_eq!(listed(&mut rig.connect()), [rig.blob("stored")]);
}

#[test]
fn a_key_of_the_store_is_listed_once_and_takes_no_constraint() {
    let rig = Rig::new();
    rig.run("new key");
    let private = PrivateKey::parse(&std::fs::read(rig.path("key")).unwrap()).unwrap();
    rig.store.insert("key", &rig.hsm.import(&private).unwrap()).unwrap();
    rig.refuses("ssh-add -t 100 key");
    rig.refuses("ssh-add -c key");
    rig.run("ssh-add key");
    assert_eq!(listed(&mut rig.connect()), [rig.blob("key")]);
    rig.run("ssh-add -d key; ssh-add -T key.pub");
}

#[test]
fn the_store_gives_no_way_around_the_constraints_of_an_added_certificate() {
    let rig = Rig::new();
    rig.run("new ca; new key; ssh-keygen -q -s ca -I me key.pub; ssh-add -t 1000 key");
    rig.run("ssh-add -k -d key.pub");
    let private = PrivateKey::parse(&std::fs::read(rig.path("key")).unwrap()).unwrap();
    rig.store.insert("key", &rig.hsm.import(&private).unwrap()).unwrap();
    rig.refuses("ssh-add -T key.pub");
    rig.run("ssh-add -D; ssh-add -T key.pub");
}

#[test]
fn a_lifetime_ends_unless_the_key_is_added_again() {
    let rig = Rig::new();
    let stream = &mut rig.connect();
    let [(renewed, renewal), (brief, request), (long, other)] = [(); 3].map(|()| addition(b""));
    let start = Instant::now();
    for (request, seconds) in [(&renewal, 1), (&request, 1), (&other, u32::MAX)] {
        assert_eq!(ask(stream, &[&request[..], &[1], &seconds.to_be_bytes()].concat()), SUCCESS);
    }
    assert_eq!(ask(stream, &renewal), SUCCESS);
    while signature(stream, &brief, b"").is_some() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(50));
    }
    assert!(start.elapsed() >= Duration::from_secs(1));
    let left = listed(stream);
    assert!(left.len() == 2 && left.contains(&renewed) && left.contains(&long));
}

#[test]
fn a_key_with_an_unknown_or_malformed_constraint_is_refused() {
    let rig = Rig::new();
    let (stream, (_, request)) = (&mut rig.connect(), addition(b""));
    for constraint in [
        &[3, 0, 0, 0, 1][..],
        &[1, 0, 0],
        &[2, 2],
        &[1, 0, 0, 0, 9, 1, 0, 0, 0, 9],
        &message(255, &[b"sk-provider@openssh.com", b"internal"]),
        &message(255, &[b"restrict-destination-v00@openssh.com", b""]),
    ] {
        assert_eq!(ask(stream, &[&request, constraint].concat()), FAILURE, "{constraint:?}");
    }
    assert!(listed(stream).is_empty());
}

#[test]
fn a_damaged_key_is_refused() {
    let rig = Rig::new();
    let (stream, (_, request)) = (&mut rig.connect(), addition(b""));
    for index in 1..request.len() {
        let mut changed = request.clone();
        changed[index] ^= 0x10;
        assert_eq!(ask(stream, &changed), FAILURE, "{index}");
        assert_eq!(ask(stream, &request[..index]), FAILURE, "{index}");
    }
    assert!(listed(stream).is_empty());
    assert_eq!(ask(stream, &request), SUCCESS);
}

#[test]
fn a_full_agent_refuses_keys_and_still_lists_its_own() {
    let rig = Rig::new();
    let stream = &mut rig.connect();
    for (comment_len, room) in [(0, 1024), (50_000, 3)] {
        let comment = vec![b'c'; comment_len];
        let taken = (0..2000).take_while(|_| ask(stream, &addition(&comment).1) == SUCCESS).count();
        assert_eq!((taken, listed(stream).len()), (room, room));
        assert_eq!(ask(stream, &REMOVE_ALL), SUCCESS);
    }
}
