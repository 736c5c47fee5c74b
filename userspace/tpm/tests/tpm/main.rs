//! The crate against a software TPM, with OpenSSL as the other side of ECDH.

mod bus;
mod input;
mod keys;
mod machines;
mod swtpm;

use openssl::bn::BigNumContext;
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcKey, EcPoint, PointConversionForm};
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use tinkey_tpm::{enrol, Key};

const PIN: Option<&[u8]> = Some(b"correct horse");

/// A new key, and its public point.
#[track_caller]
fn enrolled(pcrs: &str, pin: Option<&[u8]>) -> (Key, [u8; 65]) {
    let enrolment = enrol(&pcrs.parse().unwrap(), pin).unwrap();
    assert!(enrolment.data.len() <= 2048);
    (Key::from_data(&enrolment.data).unwrap(), enrolment.point)
}

struct Peer(EcKey<Private>);

impl Peer {
    fn new() -> Self {
        Self(EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap())
    }

    fn point(&self) -> [u8; 65] {
        let (form, mut scratch) =
            (PointConversionForm::UNCOMPRESSED, BigNumContext::new().unwrap());
        self.0
            .public_key()
            .to_bytes(self.0.group(), form, &mut scratch)
            .unwrap()
            .try_into()
            .unwrap()
    }

    fn derive(&self, point: &[u8; 65]) -> [u8; 32] {
        let group = self.0.group();
        let point = EcPoint::from_bytes(group, point, &mut BigNumContext::new().unwrap()).unwrap();
        let theirs = PKey::from_ec_key(EcKey::from_public_key(group, &point).unwrap()).unwrap();
        let ours = PKey::from_ec_key(self.0.clone()).unwrap();
        let mut deriver = Deriver::new(&ours).unwrap();
        deriver.set_peer(&theirs).unwrap();
        deriver.derive_to_vec().unwrap().try_into().unwrap()
    }
}
