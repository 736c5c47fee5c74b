//! The commands that manage keys: `keygen`, `import`, `list`, `pubkey`, `rename` and `delete`.

use crate::args::{Format, Import, Output};
use crate::passphrase::{explain, Source};
use crate::session::{overtaken, Session};
use crate::{cert, files, policy, process, secret_file};
use anyhow::{anyhow, ensure, Context, Result};
use serde_json::{json, Value};
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;
use tinkey::{Certificate, Error, Hsm, ImportError, Key, KeyType, Policy, PrivateKey, Store};
use tinkey_core::{KeyKind, List};

pub fn keygen(
    session: &Session,
    name: &str,
    key_type: KeyType,
    length: Option<usize>,
    policy: &Policy,
) -> Result<()> {
    ensure!(length.is_none() || key_type == KeyType::Hmac, "--length is for --type hmac");
    let (store, hsm) = prepare_new_key(session, name)?;
    let key = match length {
        Some(length) => hsm.generate_hmac(length, policy)?,
        None => generate(&hsm, key_type, policy)?,
    };
    insert(&store, name, &key, &[])?;
    files::note(format_args!("Generated the {key_type} key {name:?}."));
    warn_if_weak(&key);
    warn_if_expired(&key);
    Ok(())
}

pub fn warn_if_expired(key: &Key) {
    if policy::has_expired(key.policy()) {
        files::note("warning: the key's end date has passed already, so it cannot be used");
    }
}

fn warn_if_weak(key: &Key) {
    let (key_type, least) = (key.key_type(), secret_file::SHORTEST_STRONG_KEY);
    if key.secret_len().is_some_and(|length| length < least) {
        files::note(format_args!(
            "warning: a key of fewer than {least} bytes can be guessed from its file, or from any tag"
        ));
    }
    if !key_type.descriptor().is_weak {
        return;
    }
    let strength = match key_type.kind() {
        KeyKind::Rsa { bits } => format!("a modulus of {bits} bits"),
        KeyKind::Curve(curve) => format!("{}-bit security", curve.security_bits()),
        KeyKind::Secret(secret) => format!("{} bytes", secret.usual_len()),
        KeyKind::Lattice(lattice) => lattice.descriptor().title.into(),
    };
    let better = List { items: [KeyType::P256, KeyType::X25519], conjunction: "or" };
    files::note(format_args!(
        "warning: {key_type} is too small for new keys ({strength}): use {better}"
    ));
}

/// The width of a column with the names of `types`. It grows only where one of them needs that, so a
/// release with a longer name prints the other keys as before.
pub fn type_width(types: impl IntoIterator<Item = KeyType>) -> usize {
    types.into_iter().map(|key_type| key_type.to_string().len()).fold("rsa2048".len(), usize::max)
}

/// Generates a key. Only RSA's search for primes takes long enough to need a display of progress.
pub fn generate(hsm: &Hsm, key_type: KeyType, policy: &Policy) -> Result<Key> {
    match key_type.kind() {
        KeyKind::Rsa { .. } => generate_with_progress(hsm, key_type, policy),
        KeyKind::Curve(_) | KeyKind::Secret(_) | KeyKind::Lattice(_) => {
            Ok(hsm.generate_with_policy(key_type, policy, None)?)
        }
    }
}

/// On a terminal, the progress is one line that is rewritten. Elsewhere it is a new line now and then.
fn generate_with_progress(hsm: &Hsm, key_type: KeyType, policy: &Policy) -> Result<Key> {
    let progress = &AtomicU32::new(0);
    let in_place = io::stderr().is_terminal();
    let (period, end) = if in_place { (100, '\r') } else { (2000, '\n') };
    let show = |end| {
        let count = progress.load(Ordering::Relaxed);
        let line = format!("Generating {key_type}: {count} prime candidates tested{end}");
        let _ = io::stderr().write_all(line.as_bytes());
    };
    show(end);
    let key = thread::scope(|scope| {
        let (_running, ended) = mpsc::channel::<()>();
        thread::Builder::new().spawn_scoped(scope, move || {
            while ended.recv_timeout(Duration::from_millis(period))
                == Err(RecvTimeoutError::Timeout)
            {
                show(end);
            }
        })?;
        Ok(hsm.generate_with_policy(key_type, policy, Some(progress))?)
    });
    show('\n');
    key
}

pub fn import(session: &Session, args: &Import) -> Result<()> {
    let (name, path, policy) = (&args.name, &args.file, &args.rules.policy());
    let (store, hsm) = prepare_new_key(session, name)?;
    let failed = || format!("cannot import {}", files::name(path));
    process::avoid_swap();
    let file = files::read(path, PrivateKey::MAX_FILE_LEN)?;
    let (private, encrypted) = parse(&file, args).with_context(failed)?;
    let doubt = private.key_type().is_secret().then(|| secret_file::doubt(&file)).flatten();
    let narrowed = private.policy(policy).with_context(failed)?;
    let key = hsm.import_with_policy(&private, &narrowed).with_context(failed)?;
    let chain = chain_of(&private, &key);
    // The store may make us wait.
    drop((file, private));
    insert(&store, name, &key, chain.as_deref().unwrap_or_default())?;
    files::note(format_args!("Imported the {} key {name:?}.", key.public_key().key_type()));
    match chain {
        Ok(chain) if chain.is_empty() => {}
        Ok(chain) => cert::note_attached(name, &chain),
        Err(error) => files::note(format_args!("warning: no certificate was kept: {error}")),
    }
    if narrowed != *policy {
        files::note("The key's file says that it is for RSA-PSS, so the key may only sign.");
    }
    if let Some(doubt) = doubt {
        files::note(format_args!("warning: {doubt}"));
    }
    warn_if_weak(&key);
    warn_if_expired(&key);
    files::note(format_args!(
        "warning: the {} key is still in {} and in the page cache: move it offline or shred it",
        if encrypted { "encrypted" } else { "plaintext" },
        if files::is_standard(path) { "its source".into() } else { files::name(path) },
    ));
    Ok(())
}

/// The key in `file`, and whether it was encrypted. From here on, nothing waits for the user.
fn parse(file: &[u8], args: &Import) -> Result<(PrivateKey, bool)> {
    let source =
        Source { file: args.key_passphrase_file.as_deref(), option: "--key-passphrase-file" };
    if let Some(key_type) = args.key_type.filter(|key_type| key_type.is_secret()) {
        ensure!(source.file.is_none(), "raw bytes have no passphrase: leave out {}", source.option);
        process::finish_undisturbed();
        return Ok((secret_file::parse(key_type, file)?, false));
    }
    let (private, encrypted) = match PrivateKey::parse(file) {
        Err(Error::Import(ImportError::PassphraseNeeded)) => {
            let passphrase = source.read("Passphrase of the key file: ")?;
            source.warn_of_page_cache();
            process::finish_undisturbed();
            let private = PrivateKey::parse_with_passphrase(file, &passphrase);
            (private.map_err(|error| explain(error, &passphrase)), true)
        }
        Err(error @ Error::Import(ImportError::NotAKey)) if secret_file::could_be_one(file) => {
            (Err(anyhow!("{error}: for a secret key, add --type aes128, aes256 or hmac")), false)
        }
        private => (private.map_err(Into::into), false),
    };
    process::finish_undisturbed();
    let private = private?;
    let found = private.key_type();
    if let Some(wanted) = args.key_type {
        ensure!(found == wanted, "the key is of type {found}, and --type says {wanted}");
    }
    Ok((private, encrypted))
}

/// The certificates that came with a key, in the order of their chain.
fn chain_of(private: &PrivateKey, key: &Key) -> Result<Vec<Certificate>> {
    let chain = match private.certificates()? {
        [] => Vec::new(),
        all => {
            Certificate::chain(all, key.public_key()).context("none in the file is for this key")?
        }
    };
    let length: usize = chain.iter().map(|certificate| certificate.to_pem().len()).sum();
    ensure!(length <= Certificate::MAX_FILE_LEN, "as PEM, they are larger than 1 MiB");
    Ok(chain)
}

/// Stores a new key, with its certificates if it has any.
fn insert(store: &Store, name: &str, key: &Key, chain: &[Certificate]) -> Result<()> {
    match store.insert_with_certificates(name, key, chain) {
        // `prepare_new_key` found the vault to be the right one.
        Err(Error::OtherStore(dir)) => Err(overtaken(&dir)),
        inserted => Ok(inserted?),
    }
}

/// Finds every reason to refuse a new key before there is one.
fn prepare_new_key(session: &Session, name: &str) -> Result<(Store, Hsm)> {
    let store = session.store()?;
    store.key_path(name)?;
    let hsm = session.hsm()?;
    store.check_insert(name, hsm.vault_id()?)?;
    Ok((store, hsm))
}

/// A key that cannot be read is reported, and hides no other.
pub fn list(session: &Session, json: bool) -> Result<()> {
    let store = session.store()?;
    let names = if store.dir().try_exists().unwrap_or(true) { store.names()? } else { Vec::new() };
    let mut keys = Vec::new();
    for name in &names {
        match session
            .key(name)
            .and_then(|key| Ok((key, store.uri(name).with_context(|| format!("{name:?}"))?)))
        {
            Ok((key, uri)) => keys.push((name, key.public_key().key_type(), key.vault_id(), uri)),
            Err(error) => files::note(format_args!("error: {error:#}")),
        }
    }
    if json {
        let entries = keys.iter().map(|(name, key_type, vault, uri)| {
            json!({"name": name, "type": key_type.to_string(), "vault": vault.to_string(), "uri": uri})
        });
        files::print(format!("{:#}\n", Value::from_iter(entries)))?;
    } else if names.is_empty() {
        files::note(format_args!("There are no keys in {}.", store.dir().display()));
    } else {
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let type_width = type_width(keys.iter().map(|&(_, key_type, ..)| key_type));
        let lines = keys.iter().map(|(name, key_type, _, uri)| {
            format!("{name:width$}  {key_type:type_width$}  {uri}\n")
        });
        files::print(lines.collect::<String>())?;
    }
    let unread = names.len() - keys.len();
    ensure!(unread == 0, "{unread} of {} key files could not be read", names.len());
    Ok(())
}

pub fn pubkey(session: &Session, name: &str, format: Format, output: &Output) -> Result<()> {
    let key = session.key(name)?;
    let public = key.try_public_key()?;
    let bytes = match format {
        Format::Pem => public.to_pem().into(),
        Format::Der => public.to_der(),
        Format::Ssh => format!("{} {name}\n", public.to_openssh()?).into(),
    };
    files::write(&output.path, &bytes, 0o666)
}

pub fn rename(session: &Session, old: &str, new: &str) -> Result<()> {
    session.store()?.rename(old, new)?;
    files::note(format_args!(
        "Renamed the key {old:?} to {new:?}. Its URI is now {}",
        session.store()?.uri(new)?
    ));
    Ok(())
}

pub fn delete(session: &Session, name: &str) -> Result<()> {
    session.store()?.remove(name)?;
    files::note(format_args!("Deleted the key {name:?}."));
    Ok(())
}
