//! The lock of `ssh-add -x`. It keeps a salted hash of the password, and slows down guesses.

use anyhow::{anyhow, bail, ensure, Context, Result};
use argon2::{Argon2, Block, Params};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use subtle::ConstantTimeEq;
use tinkey::Zeroizing;

/// As in OpenSSH, each wrong guess waits this much longer than the one before, up to a limit.
const DELAY_STEP: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Lock {
    /// It is held during a delay, so that more connections bring no more guesses.
    password: Mutex<Option<Password>>,
    /// Whether there is a password, for requests that must not wait for that delay.
    locked: AtomicBool,
}

struct Password {
    salt: [u8; 16],
    hash: Zeroizing<Vec<u8>>,
    delay: Duration,
}

impl Lock {
    pub fn is_locked(&self) -> bool {
        self.locked.load(Ordering::SeqCst)
    }

    pub fn check_open(&self) -> Result<()> {
        ensure!(!self.is_locked(), "the agent is locked: unlock it with `ssh-add -X`");
        Ok(())
    }

    pub fn lock(&self, password: &[u8]) -> Result<()> {
        let mut held = self.password.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_open()?;
        let mut salt = [0; 16];
        getrandom::fill(&mut salt)?;
        *held = Some(Password { salt, hash: hash(password, &salt)?, delay: Duration::ZERO });
        self.locked.store(true, Ordering::SeqCst);
        Ok(())
    }

    pub fn unlock(&self, guess: &[u8]) -> Result<()> {
        let mut held = self.password.lock().unwrap_or_else(PoisonError::into_inner);
        let password = held.as_mut().context("the agent is not locked")?;
        if !bool::from(hash(guess, &password.salt)?.ct_eq(&password.hash)) {
            password.delay = MAX_DELAY.min(password.delay + DELAY_STEP);
            std::thread::sleep(password.delay);
            bail!("the password does not unlock the agent");
        }
        *held = None;
        self.locked.store(false, Ordering::SeqCst);
        Ok(())
    }
}

/// Argon2id, with two passes over 19 MiB.
fn hash(password: &[u8], salt: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    tinkey::scrubbed(|| {
        let blocks = Params::DEFAULT.block_count();
        let mut memory = Zeroizing::new(Vec::new());
        memory.try_reserve_exact(blocks).context("there is no memory to hash the password")?;
        memory.resize(blocks, Block::new());
        let mut hash = Zeroizing::new(vec![0; 32]);
        Argon2::default()
            .hash_password_into_with_memory(password, salt, &mut hash, &mut memory[..])
            .map_err(|error| anyhow!("cannot hash the password: {error}"))?;
        Ok(hash)
    })
}
