//! The recipes of docs/pkcs11.md. OpenSSL on the host checks what they sign.

use crate::machine::{recipe, Machine, NAMES};
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Verifier;
use openssl::x509::X509Req;

const MESSAGE: &[u8] = b"a message\n";
const LIBRARY: &str = "/usr/local/lib/libtinkey_pkcs11.so";

#[test]
fn command_line_clients() {
    let machine = Machine::boot();
    machine.write("message", MESSAGE);
    opensc(&machine);
    gnutls(&machine);

    machine.follow("pkcs11", "OpenSSL through libp11").ok();
    check_requests_and_signatures(&machine);
    let modules = format!("{}/usr/lib/x86_64-linux-gnu/ossl-modules", machine.unpacked);
    let provider = recipe("pkcs11", "OpenSSL through pkcs11-provider");
    machine.guest.run(&format!("export OPENSSL_MODULES='{modules}'\n{provider}")).ok();
    check_requests_and_signatures(&machine);

    openssh(&machine);
    permissions(&machine);
    locked_and_missing(&machine);
    machine.guest.finish();
}

fn opensc(machine: &Machine) {
    let report = machine.follow("pkcs11", "OpenSC").ok();
    let signed = ["all 4 signature functions seem to work", "RSA-X-509: OK", "SHA256-RSA-PKCS: OK"];
    for line in signed.into_iter().chain(["RSA-PKCS-OAEP", "No errors"]) {
        assert!(report.contains(line), "no {line:?} in {report}");
    }
    let public = machine.guest.run("tinkey --store /var/lib/tinkey pubkey new").bytes();
    let public = PKey::public_key_from_pem(&public).unwrap();
    let mut verifier = Verifier::new_without_digest(&public).unwrap();
    assert!(verifier.verify_oneshot(&machine.take("new.sig"), MESSAGE).unwrap());
}

fn gnutls(machine: &Machine) {
    let ed25519 = "p11tool --hash sha512 --test-sign 'pkcs11:token=tinkey;object=an-ed25519'";
    let output = machine.guest.run(&(recipe("pkcs11", "GnuTLS") + ed25519));
    let verified = output.stderr.matches("Verifying against public key in the token... ok");
    assert_eq!((output.status, verified.count()), (0, 3), "{}", output.stderr);
}

fn check_requests_and_signatures(machine: &Machine) {
    for (name, key) in NAMES.into_iter().zip(machine.keys()) {
        let request = X509Req::from_pem(&machine.take(&format!("{name}.csr"))).unwrap();
        assert!(request.public_key().unwrap().public_eq(&key) && request.verify(&key).unwrap());
        let mut verifier = Verifier::new(MessageDigest::sha256(), &key).unwrap();
        assert!(verifier.verify_oneshot(&machine.take(&format!("{name}.sig")), MESSAGE).unwrap());
    }
}

fn openssh(machine: &Machine) {
    let server = format!(
        "busybox mount -t tmpfs -o mode=755 tmpfs /etc/ssh
        mkdir /run/sshd
        grep -q ^sshd: /etc/passwd || echo sshd:x:61001:65534::/run/sshd:/bin/false >>/etc/passwd
        sed -i 's|^root:.*|root:*:0:0::/run/home:/bin/sh|' /etc/passwd
        ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/host
        echo localhost $(cat /etc/ssh/host.pub) >/etc/ssh/ssh_known_hosts
        printf '%s\\n' 'BatchMode yes' 'KexAlgorithms curve25519-sha256' >/etc/ssh/ssh_config
        '{}/usr/sbin/sshd' -f /dev/null -h /etc/ssh/host -E /run/sshd.log -o ListenAddress=127.0.0.1 \
            -o StrictModes=no -o LoginGraceTime=0 -o AuthorizedKeysFile=$PWD/tinkey.pub
        until grep -qs listening /run/sshd.log; do sleep 0.5; done",
        machine.unpacked
    );
    machine.guest.run(&server).ok();
    assert_eq!(machine.follow("pkcs11", "OpenSSH").ok(), "logged in");
    let ecdsa = "-o PubkeyAcceptedAlgorithms=ecdsa-sha2-nistp256";
    let log =
        machine.guest.run(&format!("ssh -I {LIBRARY} {ecdsa} localhost cat /run/sshd.log")).ok();
    let accepted: Vec<_> = log.lines().filter(|line| line.starts_with("Accepted")).collect();
    assert!(accepted[0].contains(" RSA ") && accepted[1].contains(" ECDSA "), "{log}");
}

fn sign_as(user: &str, label: &str) -> String {
    format!(
        "setpriv --reuid {user} --regid {user} --init-groups pkcs11-tool --module {LIBRARY} --sign \
            --mechanism SHA256-RSA-PKCS --label {label} <message"
    )
}

/// An ordinary user sees the keys that are shared with it, and no others.
fn permissions(machine: &Machine) {
    machine.follow("web-servers", "Workers and permissions").ok();
    assert_eq!(machine.guest.run(&sign_as("www-data", "www")).bytes(), machine.rsa.sign(MESSAGE));
    let list =
        format!("setpriv --reuid www-data --regid www-data --clear-groups ssh-keygen -D {LIBRARY}");
    let keys = machine.guest.run(&list).ok();
    assert!(keys.starts_with("ssh-rsa ") && keys.lines().count() == 1, "{keys}");
}

/// Nothing falls back to the unprotected engine, even with a vault and its passphrase at hand.
fn locked_and_missing(machine: &Machine) {
    let passphrase = machine.store.passphrase();
    let sign = format!(
        "echo {passphrase} >passphrase
        TINKEY_STORE=store TINKEY_PASSPHRASE_FILE=passphrase pkcs11-tool --module {LIBRARY} --sign \
            --mechanism SHA256-RSA-PKCS --id 777777 <message"
    );
    machine.guest.run(&format!("tinkey lock\n{sign}")).fails_with("the device is locked");
    machine
        .guest
        .run(&format!("busybox rmmod tinkey\n{sign}"))
        .fails_with("/dev/tinkey is missing");
}
