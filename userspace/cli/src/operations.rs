//! The commands that use a private key: `sign`, `verify`, `decrypt` and `derive`.

use crate::args::{Decrypt, EncryptionPadding, Message, Output, SignaturePadding};
use crate::session::Session;
use crate::{files, symmetric};
use anyhow::{bail, ensure, Context, Result};
use std::path::Path;
use tinkey::{Hash, Key, Oaep, Padding, PublicKey, Scheme};
use tinkey_core::descriptor::Signing;

/// Far more than any signature, ciphertext or public key has.
const MAX_BLOCK_LEN: usize = 64 << 10;

pub fn sign(session: &Session, message: &Message, output: &Output) -> Result<()> {
    let key = session.key(&message.key)?;
    let scheme = scheme(&key, message)?;
    let hsm = session.hsm()?;
    let signature = match scheme.hash() {
        Some(hash) => hsm.sign_digest(&key, scheme, &digest(hash, &message.file)?)?,
        None => hsm.sign(&key, scheme, &whole(&message.file)?)?,
    };
    files::write(&output.path, &signature, 0o666)
}

pub fn verify(session: &Session, message: &Message, signature: &Path) -> Result<()> {
    let key = session.key(&message.key)?;
    let signature = files::read(signature, MAX_BLOCK_LEN)?;
    let (public, scheme) = (key.public_key(), scheme(&key, message)?);
    match scheme.hash() {
        Some(hash) => public.verify_digest(scheme, &digest(hash, &message.file)?, &signature)?,
        None => public.verify(scheme, &whole(&message.file)?, &signature)?,
    }
    files::print("Verified OK\n")
}

pub fn decrypt(session: &Session, args: &Decrypt) -> Result<()> {
    let key = session.key(&args.key)?;
    if key.key_type().is_secret() {
        return symmetric::decrypt(session, &key, args);
    }
    ensure!(args.aad.is_none(), "--aad is for AES keys, and this one is {}", key.key_type());
    let padding = match args.padding.unwrap_or(EncryptionPadding::Oaep) {
        EncryptionPadding::Oaep => Padding::Oaep(Oaep::new(args.hash.unwrap_or(Hash::Sha256))),
        EncryptionPadding::Pkcs1 => Padding::Pkcs1v15,
        EncryptionPadding::None => Padding::None,
    };
    let hsm = session.hsm()?;
    let plaintext = hsm.decrypt(&key, &padding, &files::read(&args.file, MAX_BLOCK_LEN)?)?;
    files::write(&args.output.path, &plaintext, 0o600)
}

pub fn derive(session: &Session, name: &str, peer: &Path, output: &Output) -> Result<()> {
    let key = session.key(name)?;
    let peer =
        PublicKey::parse(&files::read(peer, MAX_BLOCK_LEN)?).with_context(|| files::name(peer))?;
    files::write(&output.path, &session.hsm()?.derive(&key, &peer)?, 0o600)
}

/// The scheme that the options ask for. An option that would have no effect is refused.
fn scheme(key: &Key, message: &Message) -> Result<Scheme> {
    let (key_type, hash) = (key.public_key().key_type(), message.hash.unwrap_or(Hash::Sha256));
    let signing = key_type.descriptor().signing;
    match (signing.with_context(|| format!("{key_type} keys cannot sign"))?, message.padding) {
        (Signing::Rsa, None | Some(SignaturePadding::Pkcs1)) => Ok(Scheme::Pkcs1v15(hash)),
        (Signing::Rsa, Some(SignaturePadding::Pss)) => Ok(Scheme::Pss(hash)),
        (Signing::Ecdsa { .. } | Signing::Ed25519, Some(_)) => {
            bail!("--padding is for RSA keys, and this one is {key_type}")
        }
        (Signing::Ecdsa { .. }, None) => Ok(Scheme::Ecdsa(hash)),
        (Signing::Ed25519, None) if message.hash.is_some() => {
            bail!("Ed25519 signs the message itself: leave out --hash")
        }
        (Signing::Ed25519, None) => Ok(Scheme::Ed25519),
    }
}

fn digest(hash: Hash, path: &Path) -> Result<Vec<u8>> {
    files::with_input(path, |file| hash.digest_reader(file))
}

/// The message for Ed25519.
fn whole(path: &Path) -> Result<Vec<u8>> {
    files::read_long(path, Scheme::MAX_ED25519_MESSAGE_LEN, "Ed25519 signs")
}
