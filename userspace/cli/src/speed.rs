//! `speed`: times the client crate's public calls.

use crate::args::Speed;
use crate::session::Session;
use crate::{files, keys, symmetric};
use anyhow::Result;
use serde_json::{json, Value};
use std::time::Instant;
use std::{io, panic, thread};
use tinkey::{Backend, Hash, KeyType, Mac, MasterKey, Policy};

/// What secret keys are timed on.
static MESSAGE: [u8; 16 << 10] = [0; _];

pub fn speed(session: &Session, args: &Speed) -> Result<()> {
    let hsm = session.hsm_or(|| Ok(MasterKey::generate()?))?;
    // A locked device fails here, before any progress is shown.
    hsm.vault_id()?;
    // Only this backend makes keys.
    let maker = hsm.clone().with_backend(Backend::Register)?;
    let width = keys::type_width(args.types.iter().copied());
    let op_width =
        if args.types.iter().any(|key| key.decapsulates()) { "decapsulate" } else { "encrypt" }
            .len();
    let mut results = Vec::new();
    for &key_type in &args.types {
        // A type that the user has asked for by name is not left out, but fails below.
        if args.types == KeyType::GENERATED && !session.backend().supports(key_type) {
            files::note(format_args!("{key_type} is left out: only the register backend has it"));
            continue;
        }
        let key = keys::generate(&maker, key_type, &Policy::new())?;
        let mut report = |op: &str, rate: f64| {
            if args.json {
                results.push(json!({"type": key_type.to_string(), "op": op, "per_second": rate}));
                return Ok(());
            }
            files::print(format!("{key_type:width$}  {op:op_width$} {rate:9.1} per second\n"))
        };
        if let Ok(scheme) = key_type.scheme(Hash::Sha256) {
            report("sign", per_second(args, || hsm.sign(&key, scheme, &[0; 32]))?)?;
        }
        if key_type.derives() {
            let peer = maker.generate(key_type)?;
            report("derive", per_second(args, || hsm.derive(&key, peer.public_key()))?)?;
        }
        if key_type.decapsulates() {
            let (ciphertext, _) = key.public_key().encapsulate()?;
            report("decapsulate", per_second(args, || hsm.decapsulate(&key, &ciphertext))?)?;
        }
        if symmetric::is_aes(key_type) {
            report("encrypt", per_second(args, || hsm.seal(&key, &[], &MESSAGE))?)?;
        } else if key_type == KeyType::Hmac {
            report("mac", per_second(args, || hsm.mac(&key, Mac::Hmac(Hash::Sha256), &MESSAGE))?)?;
        }
    }
    if args.json {
        files::print(format!("{:#}\n", Value::Array(results)))?;
    }
    Ok(())
}

/// How often all threads together get through `operation`. Each does so at least once.
fn per_second<T>(args: &Speed, operation: impl Fn() -> tinkey::Result<T> + Sync) -> Result<f64> {
    let start = Instant::now();
    let repeat = || -> Result<u64> {
        let mut count = 0;
        while count == 0 || start.elapsed() < args.seconds {
            operation()?;
            count += 1;
        }
        Ok(count)
    };
    let count = thread::scope(|scope| {
        let threads = (0..args.threads).map(|_| thread::Builder::new().spawn_scoped(scope, repeat));
        let threads = threads.collect::<io::Result<Vec<_>>>()?.into_iter();
        threads
            .map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .sum::<Result<u64>>()
    })?;
    Ok(count as f64 / start.elapsed().as_secs_f64())
}
