//! The commands that use a key pair: `sign`, `verify`, `decrypt`, `derive`, `encapsulate` and
//! `decapsulate`.

use crate::args::{Decrypt, Encapsulate, EncryptionPadding, Message, Output, SignaturePadding};
use crate::session::Session;
use crate::{files, symmetric};
use anyhow::{bail, ensure, Context, Result};
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use tinkey::{Hash, Key, Mu, Oaep, Padding, PublicKey, Scheme};
use tinkey_core::descriptor::Signing;

/// Far more than any signature, ciphertext or public key has.
const MAX_BLOCK_LEN: usize = 64 << 10;

pub fn sign(session: &Session, message: &Message, output: &Output) -> Result<()> {
    let key = session.key(&message.key)?;
    let scheme = scheme(&key, message)?;
    let hsm = session.hsm()?;
    let signature = match digest(&key, scheme, message)? {
        Some(digest) => hsm.sign_digest(&key, scheme, &digest)?,
        None => hsm.sign(&key, scheme, &whole(&message.file)?)?,
    };
    files::write(&output.path, &signature, 0o666)
}

pub fn verify(session: &Session, message: &Message, signature: &Path) -> Result<()> {
    let key = session.key(&message.key)?;
    let signature = files::read(signature, MAX_BLOCK_LEN)?;
    let (public, scheme) = (key.public_key(), scheme(&key, message)?);
    match digest(&key, scheme, message)? {
        Some(digest) => public.verify_digest(scheme, &digest, &signature)?,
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
    let peer = read_public_key(peer)?;
    files::write(&output.path, &session.hsm()?.derive(&key, &peer)?, 0o600)
}

pub fn encapsulate(session: &Session, args: &Encapsulate) -> Result<()> {
    ensure!(
        !files::are_one(&args.secret, &args.output.path),
        "the secret and the ciphertext would go to one place: name two with --secret and -o"
    );
    let public = match (&args.key, &args.peer) {
        (Some(name), _) => session.key(name)?.public_key().clone(),
        (None, peer) => read_public_key(peer.as_deref().context("give --key or --peer")?)?,
    };
    let (ciphertext, secret) = public.encapsulate()?;
    files::write(&args.secret, &secret, 0o600)?;
    files::write(&args.output.path, &ciphertext, 0o666)
}

pub fn decapsulate(session: &Session, name: &str, file: &Path, output: &Output) -> Result<()> {
    let key = session.key(name)?;
    ensure!(key.key_type().decapsulates(), "{} keys cannot decapsulate", key.key_type());
    let secret = session.hsm()?.decapsulate(&key, &files::read(file, MAX_BLOCK_LEN)?)?;
    files::write(&output.path, &secret, 0o600)
}

fn read_public_key(path: &Path) -> Result<PublicKey> {
    PublicKey::parse(&files::read(path, MAX_BLOCK_LEN)?).with_context(|| files::name(path))
}

/// The scheme that the options ask for. An option that would have no effect is refused.
fn scheme(key: &Key, message: &Message) -> Result<Scheme> {
    let (key_type, hash) = (key.public_key().key_type(), message.hash.unwrap_or(Hash::Sha256));
    let signing = key_type.descriptor().signing;
    let signing = signing.with_context(|| format!("{key_type} keys cannot sign"))?;
    if signing != Signing::MlDsa && (message.mu || message.context.is_some()) {
        let option = if message.mu { "--mu" } else { "--context" };
        bail!("{option} is for ML-DSA keys, and this one is {key_type}");
    }
    match (signing, message.padding) {
        (Signing::Rsa, None | Some(SignaturePadding::Pkcs1)) => Ok(Scheme::Pkcs1v15(hash)),
        (Signing::Rsa, Some(SignaturePadding::Pss)) => Ok(Scheme::Pss(hash)),
        (Signing::Ecdsa { .. } | Signing::Ed25519 | Signing::MlDsa, Some(_)) => {
            bail!("--padding is for RSA keys, and this one is {key_type}")
        }
        (Signing::Ecdsa { .. }, None) => Ok(Scheme::Ecdsa(hash)),
        (Signing::Ed25519, None) if message.hash.is_some() => {
            bail!("Ed25519 signs the message itself: leave out --hash")
        }
        (Signing::Ed25519, None) => Ok(Scheme::Ed25519),
        (Signing::MlDsa, None) if message.hash.is_some() => {
            bail!("ML-DSA has a hash of its own: leave out --hash")
        }
        (Signing::MlDsa, None) => Ok(Scheme::MlDsa),
    }
}

/// The digest of the message, unless the scheme takes that whole.
fn digest(key: &Key, scheme: Scheme, message: &Message) -> Result<Option<Vec<u8>>> {
    let path = &message.file;
    Ok(Some(match scheme.hash() {
        Some(hash) => files::with_input(path, |file| hash.digest_reader(file))?,
        None if message.mu => files::read(path, MAX_BLOCK_LEN)?.to_vec(),
        None if scheme == Scheme::MlDsa => {
            let context = message.context.as_deref().unwrap_or_default();
            let mut mu = Mu::new(key.public_key(), context.as_bytes())?;
            files::with_input(path, |file| {
                io::copy(&mut BufReader::with_capacity(64 << 10, file), &mut mu)
            })?;
            mu.finish().into()
        }
        None => return Ok(None),
    }))
}

/// The message for Ed25519.
fn whole(path: &Path) -> Result<Vec<u8>> {
    files::read_long(path, Scheme::MAX_ED25519_MESSAGE_LEN, "Ed25519 signs")
}
