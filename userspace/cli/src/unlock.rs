//! `unlock` and `lock`. Through a holder or a TPM the unlock is blinded: this process only carries the module's
//! challenge and the holder's answer, and neither is secret.

use crate::args::slots::{Unlock, ANSWER_SECONDS, HOLDERS_DIR, UNATTENDED_SECONDS};
use crate::credential::Credential;
use crate::flaws::{flaws, Flaw};
use crate::session::{note_unfinished_rekey, Session};
use crate::{files, holder_command, process, tpm};
use anyhow::{bail, ensure, Context, Result};
use std::path::{Path, PathBuf};
use tinkey::{Device, Holder, HolderKind, PublicKey, Store};

pub fn unlock(session: &Session, args: &Unlock) -> Result<()> {
    ensure!(
        !session.is_unprotected(),
        "--unprotected has nothing to unlock: it opens the vault anew for each command"
    );
    let target = Target { session, device: Device::open()?, store: session.store()? };
    target.store.vault()?;
    // The unlock reads it again, but nobody should type the passphrase in vain.
    target.store.revocations()?;
    flaws().iter().filter_map(Flaw::warning).for_each(files::note);
    match (&args.way_in.slot, &args.challenge, &args.answer) {
        (Some(slot), Some(output), _) => {
            return target.write_challenge(slot, output, args.expires.unwrap_or(ANSWER_SECONDS))
        }
        (Some(slot), _, Some(input)) => {
            target.answer(slot, &files::read(input, holder_command::MAX_ANSWER_LEN)?)?
        }
        _ if args.unattended => target.try_unattended(args)?,
        _ => target.present_credential(args)?,
    }
    files::note("Unlocked.");
    note_unfinished_rekey(&target.store);
    Ok(())
}

pub fn lock() -> Result<()> {
    Device::open()?.lock()?;
    files::note("Locked.");
    Ok(())
}

/// The device, and the store that it is to be unlocked with.
///
/// Each step reads the vault anew. A question may have stood for days, and meanwhile a rekey may have retired
/// the vault, or someone may have removed the slot.
struct Target<'a> {
    session: &'a Session,
    device: Device,
    store: Store,
}

impl Target<'_> {
    fn present_credential(&self, args: &Unlock) -> Result<()> {
        let credential =
            Credential::read(self.session, &self.store.vault()?, &args.way_in, "Passphrase: ")?;
        process::finish_undisturbed();
        credential.warn_of_page_cache(self.session);
        if let Credential::Holder { slot, contact } = &credential {
            let seconds = args.expires.unwrap_or(ANSWER_SECONDS);
            return self.exchange(slot, seconds, |challenge| contact.ask(challenge, seconds));
        }
        Ok(self.device.unlock(&credential.open(&self.store.vault()?)?)?)
    }

    fn write_challenge(&self, slot: &str, output: &Path, seconds: u32) -> Result<()> {
        files::write(output, self.challenge(slot, seconds)?.to_pem().as_bytes(), 0o666)?;
        files::note(format_args!(
            "The challenge waits {seconds} s for its answer. Give that to `tinkey unlock --slot NAME --answer FILE`."
        ));
        Ok(())
    }

    /// Stops at the first slot that opens, and says of each before it why it did not.
    fn try_unattended(&self, args: &Unlock) -> Result<()> {
        let programs = args.holders.as_deref().unwrap_or(HOLDERS_DIR.as_ref());
        let seconds = args.expires.unwrap_or(UNATTENDED_SECONDS);
        for holder in self.store.private_vault()?.holders() {
            match self.try_holder(holder, programs, seconds) {
                Ok(()) => {
                    files::note(format_args!("The slot {:?} opened.", holder.name()));
                    return Ok(());
                }
                Err(error) => {
                    let error = self.session.explain(error);
                    files::note(format_args!("slot {:?}: {error:#}", holder.name()));
                }
            }
        }
        bail!("no slot opened unattended")
    }

    fn try_holder(&self, holder: &Holder, programs: &Path, seconds: u32) -> Result<()> {
        let slot = holder.name();
        if holder.kind() == HolderKind::Tpm {
            ensure!(!tpm::key(holder)?.needs_pin(), "skipped, because it needs a PIN");
            return self.exchange(slot, seconds, |x| tpm::answer_within(holder, x, seconds));
        }
        ensure!(holder.kind() == HolderKind::External, "skipped, because it needs a recovery code");
        let program = program_of(slot, programs)?;
        self.exchange(slot, seconds, |challenge| {
            // A signal must not end this process before that has ended the program.
            process::undisturbed(|| holder_command::unattended(&program, challenge, seconds))
        })
    }

    fn exchange(
        &self,
        slot: &str,
        seconds: u32,
        ask: impl FnOnce(&PublicKey) -> Result<Vec<u8>>,
    ) -> Result<()> {
        self.answer(slot, &ask(&self.challenge(slot, seconds)?)?)
    }

    fn challenge(&self, slot: &str, seconds: u32) -> Result<PublicKey> {
        Ok(self.device.challenge(&self.store.private_vault()?, slot, seconds)?)
    }

    fn answer(&self, slot: &str, answer: &[u8]) -> Result<()> {
        Ok(self.device.answer(&self.store.private_vault()?, slot, answer)?)
    }
}

/// The program in `dir` that asks the holder of `slot`. The name comes from a vault that nothing has
/// authenticated yet, so it must not lead out of the directory.
fn program_of(slot: &str, dir: &Path) -> Result<PathBuf> {
    ensure!(
        !slot.starts_with('.') && !slot.contains('/'),
        "skipped, because no program can have a name with `/` or a leading `.`"
    );
    let program = dir.join(slot);
    let exists =
        program.try_exists().with_context(|| format!("cannot find {}", program.display()))?;
    ensure!(exists, "skipped, because there is no program {}", program.display());
    Ok(program)
}

#[cfg(test)]
mod tests {
    use super::program_of;
    use std::fs;

    #[test]
    fn a_slots_name_leads_to_no_program_outside_the_directory() {
        let root = tempfile::tempdir().unwrap();
        let (dir, outside) = (root.path().join("holders"), root.path().join("outside"));
        fs::create_dir(&dir).unwrap();
        for file in [&outside, &dir.join("unlock host"), &dir.join(".hidden")] {
            fs::write(file, "").unwrap();
        }
        assert_eq!(program_of("unlock host", &dir).unwrap(), dir.join("unlock host"));
        for name in ["../outside", outside.to_str().unwrap(), ".", "..", ".hidden", "missing"] {
            assert!(
                program_of(name, &dir).unwrap_err().to_string().starts_with("skipped"),
                "{name}"
            );
        }
    }
}
