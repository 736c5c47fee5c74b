//! The TPM as the holder of a slot.

use crate::passphrase::Passphrase;
use anyhow::{anyhow, Context, Result};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;
use tinkey::{Holder, KeyType, PublicKey};
use tinkey_tpm::{Key, Pcrs};

/// Has the TPM make a key for the slot `name`, and tries that key once.
pub fn enrol(name: &str, pcrs: &Pcrs, pin: Option<&[u8]>) -> Result<Holder> {
    let enrolment = tinkey_tpm::enrol(pcrs, pin)?;
    let public_key = PublicKey::from_point(KeyType::P256, &enrolment.point)?;
    let holder = Holder::tpm(name, &public_key, &enrolment.data)?;
    holder
        .try_out(&|challenge| Ok(answer(&holder, pin, challenge)?))
        .context("the TPM's new key failed its trial, so no slot was added")?;
    Ok(holder)
}

/// What the slot's data says about its key. It needs no TPM.
pub fn key(holder: &Holder) -> Result<Key> {
    Ok(Key::from_data(holder.data())?)
}

pub fn answer(holder: &Holder, pin: Option<&[u8]>, challenge: &PublicKey) -> Result<Vec<u8>> {
    let point = challenge.point().and_then(|point| point.try_into().ok());
    Ok(key(holder)?.derive(point.context("the challenge is not on P-256")?, pin)?.into())
}

/// As [`answer`] without a PIN, but gives up on a TPM that hangs. The call itself cannot be cut short, and so
/// stays behind in a thread.
pub fn answer_within(holder: &Holder, challenge: &PublicKey, seconds: u32) -> Result<Vec<u8>> {
    let (holder, challenge, (sender, receiver)) =
        (holder.clone(), challenge.clone(), mpsc::channel());
    thread::Builder::new().spawn(move || sender.send(answer(&holder, None, &challenge)))?;
    let answer = receiver.recv_timeout(Duration::from_secs(seconds.into()));
    answer.map_err(|_| anyhow!("the TPM gave no answer within {seconds} s"))?
}

pub fn pin_bytes(pin: &Option<Passphrase>) -> Option<&[u8]> {
    pin.as_ref().map(|pin| &pin[..])
}
