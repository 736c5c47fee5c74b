//! Enrolment, and the use of an enrolled key.

use crate::error::{failed, Error};
use crate::pcrs::Pcrs;
use crate::point;
use crate::stored::Stored;
use crate::tpm::Tpm;
use sha2::{Digest, Sha256};
use tss_esapi::structures::Auth;

/// A new key of the TPM's.
#[derive(Clone, Debug)]
pub struct Enrolment {
    /// The public key, as an uncompressed point on P-256.
    pub point: [u8; 65],
    /// What [`Key::from_data`] takes. It has at most 2 KiB, and only this TPM can use it.
    pub data: Vec<u8>,
}

/// Has the TPM make a key that works only while `pcrs` have their present values, and only with
/// `pin` if there is one. A PIN may be any bytes, but not none.
pub fn enrol(pcrs: &Pcrs, pin: Option<&[u8]>) -> Result<Enrolment, Error> {
    let pin = pin.map(auth).transpose()?;
    let mut tpm = Tpm::open()?;
    let data = tpm.create(*pcrs, pin.clone())?.to_bytes();
    // A TPM that cannot use the key must say so now, and not at the next boot.
    let stored = Stored::parse(&data)?;
    tpm.derive(&stored, &point::to_tpm(&stored.point)?, pin)?;
    Ok(Enrolment { point: stored.point, data })
}

/// A key that [`enrol`] made.
#[derive(Clone, Debug)]
pub struct Key(Stored);

impl Key {
    /// Reads an [`Enrolment::data`], without the TPM.
    pub fn from_data(data: &[u8]) -> Result<Self, Error> {
        Stored::parse(data).map(Self)
    }

    /// Whether [`Key::derive`] needs a PIN.
    pub fn needs_pin(&self) -> bool {
        self.0.has_pin
    }

    /// The PCRs to which the key is bound.
    pub fn pcrs(&self) -> Pcrs {
        self.0.pcrs
    }

    /// ECDH: the x coordinate of the private key times `point`, which is uncompressed.
    ///
    /// The TPM counts each wrong PIN towards its lockout.
    pub fn derive(&self, point: &[u8; 65], pin: Option<&[u8]>) -> Result<[u8; 32], Error> {
        let pin = match (self.needs_pin(), pin) {
            (true, None) => return Err(Error::PinNeeded),
            (false, Some(_)) => return Err(Error::PinNotNeeded),
            (_, pin) => pin.map(auth).transpose()?,
        };
        let peer = point::to_tpm(point)?;
        Tpm::open()?.derive(&self.0, &peer, pin)
    }
}

/// The TPM takes at most 32 bytes, so it is given the PIN's hash.
fn auth(pin: &[u8]) -> Result<Auth, Error> {
    if pin.is_empty() {
        return Err(Error::EmptyPin);
    }
    Sha256::digest(pin)[..].try_into().map_err(failed)
}
