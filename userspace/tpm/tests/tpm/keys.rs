//! When a key works, and when it does not.

use crate::swtpm::{extend, Swtpm};
use crate::{enrolled, Peer, PIN};
use std::iter::repeat_with;
use tinkey_tpm::{enrol, Error, Pcrs};

#[test]
fn results_are_those_of_openssl_and_nothing_stays_in_the_tpm() {
    let tpm = Swtpm::start();
    let every_pcr = (0..24).map(|pcr| pcr.to_string()).collect::<Vec<_>>().join(",");
    for (pcrs, pin) in [("7", None), ("0,2,7", PIN), (&every_pcr, Some(&[0; 4096][..]))] {
        let (key, point) = enrolled(pcrs, pin);
        assert_eq!((key.pcrs().to_string(), key.needs_pin()), (pcrs.into(), pin.is_some()));
        let with_leading_zero = repeat_with(Peer::new).find(|peer| peer.derive(&point)[0] == 0);
        for peer in [Peer::new(), with_leading_zero.unwrap()] {
            assert_eq!(key.derive(&peer.point(), pin), Ok(peer.derive(&point)));
        }
    }
    assert_eq!(enrolled("7", PIN).0.derive(&Peer::new().point(), Some(b"x")), Err(Error::WrongPin));

    // No resource manager cleans up here.
    for kind in ["transient", "persistent", "loaded-session", "saved-session", "nv-index"] {
        assert_eq!(tpm.tool(&format!("getcap handles-{kind}")), "", "{kind}");
    }
    tpm.tool("createprimary -G ecc");
    assert_ne!(tpm.tool("getcap handles-transient"), "", "control");
}

#[test]
fn a_key_works_only_while_its_pcrs_are_as_they_were() {
    let mut tpm = Swtpm::start();
    for pin in [None, PIN] {
        tpm.tool(&extend(2));
        let ((key, point), peer) = (enrolled("2,7", pin), Peer::new());
        let (right, changed) = (Ok(peer.derive(&point)), Err(Error::PcrsChanged("2,7".into())));
        tpm.tool(&extend(4));
        assert_eq!(key.derive(&peer.point(), pin), right);
        tpm.tool(&extend(7));
        assert_eq!(key.derive(&peer.point(), pin), changed);

        tpm.restart();
        assert_eq!(key.derive(&peer.point(), pin), changed);
        tpm.tool(&extend(2));
        assert_eq!(key.derive(&peer.point(), pin), right);
        tpm.restart();
    }
}

#[test]
fn wrong_pins_lock_out_only_the_keys_that_have_one() {
    let mut tpm = Swtpm::start();
    tpm.tool("dictionarylockout --setup-parameters --max-tries=3 --recovery-time=1000 --lockout-recovery-time=1000");
    let ((key, point), (open, open_point)) = (enrolled("7", PIN), enrolled("7", None));
    let peer = Peer::new();
    for _ in 0..3 {
        assert_eq!(key.derive(&peer.point(), Some(b"guess")), Err(Error::WrongPin));
    }
    tpm.restart();
    assert_eq!(key.derive(&peer.point(), PIN), Err(Error::Lockout));
    assert_eq!(enrol(&Pcrs::default(), PIN).unwrap_err(), Error::Lockout);
    assert_eq!(open.derive(&peer.point(), None), Ok(peer.derive(&open_point)));

    tpm.tool("dictionarylockout --clear-lockout");
    assert_eq!(key.derive(&peer.point(), PIN), Ok(peer.derive(&point)));
}

/// tpm2-tools loads the key from the stored format as it is documented, which also pins that down.
#[test]
fn the_tpm_itself_enforces_the_policy_on_other_programs() {
    let tpm = Swtpm::start();
    let data = enrol(&Pcrs::default(), None).unwrap().data;
    assert_eq!(data[..6], [1, 0, 0x80, 0, 0, 0]);
    let sized = |bytes: &[u8]| [&(bytes.len() as u16).to_be_bytes(), bytes].concat();
    let point = |point: &[u8]| [sized(&point[1..33]), sized(&point[33..65])].concat();
    let ecc_sha256_attributes = [0, 0x23, 0, 0x0b, 0, 2, 4, 0xb2];
    let p256_and_no_schemes = [0, 0x10, 0, 0x10, 0, 3, 0, 0x10];
    let (policy, public) = (sized(&data[40..72]), point(&data[72..]));
    tpm.write(
        "public",
        &sized(&[&ecc_sha256_attributes, &policy[..], &p256_and_no_schemes, &public].concat()),
    );
    tpm.write("private", &sized(&data[137..]));
    tpm.write("peer", &sized(&point(&Peer::new().point())));

    let run = |line: &str| {
        let result = tpm.try_tool(line);
        tpm.tool("flushcontext --transient-object");
        result
    };
    let attributes =
        "fixedtpm|fixedparent|sensitivedataorigin|userwithauth|noda|restricted|decrypt";
    run(&format!("createprimary -G ecc256:aes128cfb -a {attributes} -c parent")).unwrap();
    run("load -C parent -u public -r private -c key").unwrap();
    let attributes = "fixedtpm|fixedparent|sensitivedataorigin|adminwithpolicy|noda|decrypt";
    assert!(run("readpublic -c key").unwrap().contains(attributes));

    let with_policy = "ecdhzgen -c key -u peer -o result -p pcr:sha256:7";
    run(with_policy).unwrap();
    let refusal = run("ecdhzgen -c key -u peer -o result").unwrap_err();
    assert!(refusal.contains("authValue or authPolicy is not available"), "{refusal}");
    tpm.tool(&extend(7));
    assert!(run(with_policy).unwrap_err().contains("a policy check failed"));
}
