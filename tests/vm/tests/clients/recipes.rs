//! The other recipes of docs/clients.md, on the unprotected engine.

use crate::host::Host;
use tinkey_vm::recipe;

const AUTHORITY: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ca.key -subj /CN=Root -out ca.pem";

#[test]
fn nss_makes_certifies_and_deletes_a_key() {
    let host = Host::new();
    host.check(&recipe("clients", "NSS"));
    let listed = host.check(&format!(
        "{AUTHORITY}; sed -n '/BEGIN/,$p' mail.csr | openssl x509 -req -CA ca.pem -CAkey ca.key -out mail.pem
        certutil -A -d sql:nss -h tinkey -n mail -t ,, -a -i mail.pem; certutil -L -d sql:nss -h tinkey"
    ));
    assert!(
        listed.lines().any(|line| line.starts_with("tinkey:mail ") && line.contains("u,u,u")),
        "{listed}"
    );
    host.check("certutil -F -d sql:nss -h tinkey -n tinkey:mail");
    assert_eq!(
        host.check("ls store store/index"),
        "store:\nindex\nindexed\nvault\n\nstore/index:\nstamp\n"
    );
}

#[test]
fn knot_signs_a_zone_with_keys_that_it_makes() {
    let host = Host::new();
    host.check("printf '@ 60 SOA ns admin 1 60 60 60 60\n@ 60 NS ns\nns 60 A 192.0.2.1\n' >example.org.zone");
    host.check(&recipe("clients", "DNSSEC"));
    host.check("kzonecheck --dnssec on -o example.org example.org.zone");
    assert_eq!(host.check("tinkey list | grep -c ' p256 '"), "2\n");
}

#[test]
fn a_key_and_its_certificate_move_from_softhsm() {
    let host = Host::new();
    let before = "export PIN=1234 SOFTHSM2_CONF=softhsm.conf; mkdir tokens; echo \"directories.tokendir = $PWD/tokens\" >softhsm.conf
        softhsm2-util --init-token --free --label old --pin $PIN --so-pin $PIN
        openssl req -x509 -newkey rsa:2048 -nodes -keyout www.pem -subj /CN=www -outform der -out www.der
        soft=\"pkcs11-tool --module /usr/lib/softhsm/libsofthsm2.so --login --pin $PIN --label www --id 01\"
        $soft --write-object www.pem --type privkey --extractable; $soft --write-object www.der --type cert\n";
    host.check(&(before.to_owned() + &recipe("clients", "Moving from SoftHSM2")));
    host.check(
        "tinkey sign --key www passphrase | cmp - <(openssl dgst -sha256 -sign www.pem passphrase)",
    );
    assert_eq!(host.objects(), ["Certificate www 01", "Private www 01"]);
}
