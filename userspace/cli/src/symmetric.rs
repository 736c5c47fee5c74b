//! The commands that use a secret key: `encrypt`, `decrypt` with AES, and `mac`.

use crate::args::{Decrypt, Encrypt, Mac as MacArgs};
use crate::files;
use crate::session::Session;
use anyhow::{ensure, Result};
use std::io::{self, BufReader};
use std::path::Path;
use tinkey::{Gcm, Hash, Key, KeyType, Mac, Mode};

/// Far more than any tag has, so that a wrong length gets the client's message.
const MAX_TAG_LEN: usize = 64 << 10;
/// What a ciphertext has beyond its plaintext.
const OVERHEAD: usize = Gcm::NONCE_LEN + Gcm::TAG_LEN;

pub fn encrypt(session: &Session, args: &Encrypt) -> Result<()> {
    let key = session.key(&args.key)?;
    check_is_aes(&key, "encrypt")?;
    let (hsm, aad) = (session.hsm()?, aad(args.aad.as_deref())?);
    let plaintext = files::read_long(&args.file, Mode::MAX_TEXT_LEN, "AES-GCM encrypts")?;
    files::write(&args.output.path, &hsm.seal(&key, &aad, &plaintext)?, 0o666)
}

pub fn decrypt(session: &Session, key: &Key, args: &Decrypt) -> Result<()> {
    check_is_aes(key, "decrypt")?;
    ensure!(
        args.padding.is_none() && args.hash.is_none(),
        "--padding and --hash are for RSA keys, and this one is {}",
        key.key_type()
    );
    let (hsm, aad) = (session.hsm()?, aad(args.aad.as_deref())?);
    let sealed = files::read_long(&args.file, Mode::MAX_TEXT_LEN + OVERHEAD, "AES-GCM decrypts")?;
    files::write(&args.output.path, &hsm.open(key, &aad, &sealed)?, 0o600)
}

pub fn mac(session: &Session, args: &MacArgs) -> Result<()> {
    let key = session.key(&args.key)?;
    let key_type = key.key_type();
    ensure!(key_type.is_secret(), "{key_type} keys cannot compute a MAC: see `tinkey sign`");
    let mac = if is_aes(key_type) {
        ensure!(args.hash.is_none(), "an AES key computes CMAC: leave out --hash");
        Mac::Cmac
    } else {
        Mac::Hmac(args.hash.unwrap_or(Hash::Sha256))
    };
    let mut stream = session.hsm()?.begin_mac(&key, mac)?;
    let claimed = args.verify.as_deref().map(|path| files::read(path, MAX_TAG_LEN)).transpose()?;
    // A failure of the stream is no fault of the file, so it is passed on apart.
    files::with_input(&args.file, |file| {
        match io::copy(&mut BufReader::with_capacity(64 << 10, file), &mut stream) {
            Ok(_) => Ok(Ok(())),
            Err(error) => error.downcast::<tinkey::Error>().map(Err),
        }
    })??;
    match claimed {
        Some(tag) => stream.verify(&tag).map(|()| files::print("Verified OK\n"))?,
        None => files::write(&args.output.path, &stream.finish()?, 0o666),
    }
}

pub fn is_aes(key_type: KeyType) -> bool {
    key_type.secret().is_some_and(|secret| secret.is_aes())
}

/// Refuses a key before the user is asked for a passphrase or any input.
fn check_is_aes(key: &Key, action: &str) -> Result<()> {
    let key_type = key.key_type();
    ensure!(is_aes(key_type), "{key_type} keys cannot {action} here: that takes an AES key");
    Ok(())
}

fn aad(path: Option<&Path>) -> Result<Vec<u8>> {
    let read = |path| files::read_long(path, Gcm::MAX_AAD_LEN, "--aad takes");
    Ok(path.map(read).transpose()?.unwrap_or_default())
}
