//! Lists of PCRs, stored data and points that are wrong.

use crate::swtpm::Swtpm;
use crate::{enrolled, Peer, PIN};
use tinkey_tpm::{enrol, Error, Key, Pcrs};

#[test]
fn lists_of_pcrs_are_parsed_and_printed() {
    assert_eq!(Pcrs::default().to_string(), "7");
    for (list, printed) in [("0,2,7", "0,2,7"), ("7+0", "0,7"), ("23,7+7", "7,23")] {
        assert_eq!(list.parse::<Pcrs>().unwrap().to_string(), printed);
    }
    for list in ["", ",", "7,", "+7", "24", "32", "-1", "4294967296", "7 8", "0x7", "sha1:7"] {
        assert_eq!(list.parse::<Pcrs>(), Err(Error::BadPcrs), "{list}");
    }
}

#[test]
fn damaged_data_never_gives_a_result() {
    let _tpm = Swtpm::start();
    let data = enrol(&Pcrs::default(), None).unwrap().data;
    let peer = Peer::new().point();
    let derive = |data: &[u8]| {
        Key::from_data(data).and_then(|key| key.derive(&peer, PIN.filter(|_| key.needs_pin())))
    };
    derive(&data).unwrap();
    for offset in 0..data.len() {
        let mut damaged = data.clone();
        damaged[offset] ^= 1 << fastrand::u8(..8);
        let error = derive(&damaged).unwrap_err();
        // The format, the PCRs and the parent's name each have a message of their own.
        assert!(offset < 40 || error == Error::Damaged, "at {offset}: {error}");
    }
    for length in (0..140).chain([170, 171, data.len() - 1]) {
        assert_eq!(derive(&data[..length]), Err(Error::Damaged), "{length} bytes");
    }
    for extra in [1, 800, 2048, 70000] {
        assert_eq!(derive(&[data.clone(), vec![0; extra]].concat()), Err(Error::Damaged));
    }
    assert_eq!(derive(&[&[2], &data[1..]].concat()), Err(Error::Version(2)));
}

#[test]
fn a_point_off_the_curve_is_refused() {
    let _tpm = Swtpm::start();
    let (key, _) = enrolled("7", None);
    let changed = |offset: usize| {
        let mut point = Peer::new().point();
        point[offset] ^= 1;
        point
    };
    let filled = |byte| std::array::from_fn(|i| if i == 0 { 4 } else { byte });
    for point in [changed(0), changed(1), changed(64), filled(0), filled(0xff)] {
        assert_eq!(key.derive(&point, None), Err(Error::BadPoint));
    }
}

#[test]
fn a_pin_is_given_just_where_there_is_one() {
    let _tpm = Swtpm::start();
    let peer = Peer::new().point();
    assert_eq!(enrol(&Pcrs::default(), Some(b"")).unwrap_err(), Error::EmptyPin);
    assert_eq!(enrolled("7", None).0.derive(&peer, PIN), Err(Error::PinNotNeeded));
    assert_eq!(enrolled("7", PIN).0.derive(&peer, None), Err(Error::PinNeeded));
}
