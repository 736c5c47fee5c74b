//! TPMs that are missing, or set up so that they cannot serve.

use crate::swtpm::Swtpm;
use crate::{enrolled, Peer};
use std::env;
use tinkey_tpm::{enrol, Error, Pcrs};

fn refusal() -> Error {
    enrol(&Pcrs::default(), None).unwrap_err()
}

#[test]
fn a_key_is_of_no_use_on_another_or_a_cleared_tpm() {
    let (tpm, peer) = (Swtpm::start(), Peer::new().point());
    let (key, _) = enrolled("7", None);
    tpm.tool("clear");
    assert_eq!(key.derive(&peer, None), Err(Error::OtherTpm));

    let (key, _) = enrolled("7", None);
    drop(tpm);
    let _other = Swtpm::start();
    assert_eq!(key.derive(&peer, None), Err(Error::OtherTpm));
}

#[test]
fn an_owner_password_and_a_hierarchy_that_is_off_are_named() {
    let tpm = Swtpm::start();
    let (key, _) = enrolled("7", None);
    tpm.tool("changeauth -c owner secret");
    assert_eq!(refusal(), Error::OwnerPassword);
    assert_eq!(key.derive(&Peer::new().point(), None), Err(Error::OwnerPassword));
    tpm.tool("hierarchycontrol -C platform shEnable clear");
    assert_eq!(refusal(), Error::HierarchyOff);
}

#[test]
fn pcrs_that_the_sha256_bank_lacks_are_refused() {
    let mut tpm = Swtpm::start();
    let (key, _) = enrolled("7", None);
    for banks in ["sha1:all+sha256:none", "sha1:all+sha256:0,1,2"] {
        tpm.tool(&format!("pcrallocate {banks}"));
        tpm.restart();
        assert_eq!(enrol(&"0,7".parse().unwrap(), None).unwrap_err(), Error::InactiveBank);
        assert_eq!(key.derive(&Peer::new().point(), None), Err(Error::PcrsChanged("7".into())));
    }
}

#[test]
fn a_missing_tpm_is_named() {
    let _turn = Swtpm::start();
    let dir = tempfile::tempdir().unwrap();
    let missing = dir.path().join("tpm").display().to_string();
    env::set_var("TINKEY_TCTI", format!("device:{missing}"));
    assert_eq!(refusal(), Error::NoTpm(missing));
    for tcti in ["", "nonsense", "swtpm:port=many"] {
        env::set_var("TINKEY_TCTI", tcti);
        assert_eq!(refusal(), Error::BadTcti, "{tcti}");
    }
}
