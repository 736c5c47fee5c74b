//! What the user presents in order to open the vault: the passphrase, a recovery code, or a way to ask a holder.

use crate::args::slots::{self, ANSWER_SECONDS};
use crate::passphrase::{explain, Passphrase};
use crate::session::Session;
use crate::{holder_command, process, tpm};
use anyhow::{bail, ensure, Result};
use tinkey::{Error, Holder, HolderKind, MasterKey, PublicKey, RecoveryCode, Vault, WayIn};

pub enum Credential {
    Passphrase(Passphrase),
    Recovery { slot: String, code: RecoveryCode },
    Holder { slot: String, contact: Contact },
}

/// How to reach a holder.
pub enum Contact {
    Command(String),
    Tpm { holder: Box<Holder>, pin: Option<Passphrase> },
}

impl Credential {
    /// Reads the secret that the chosen slot needs, if any. `prompt` asks for the passphrase.
    pub fn read(
        session: &Session,
        vault: &Vault,
        args: &slots::WayIn,
        prompt: &str,
    ) -> Result<Self> {
        process::avoid_swap();
        let source = session.passphrase();
        let Some(name) = args.holders_slot() else {
            ensure!(args.via.is_none(), Error::NoHolder);
            ensure!(vault.has_passphrase(), Error::NoPassphrase);
            return source.read(prompt).map(Self::Passphrase);
        };
        let (slot, holder) = (name.into(), vault.holder(name)?);
        // Anyone can make a slot for a holder, or for the public key of a recovery code.
        session.store()?.private_vault()?;
        let contact = match (&args.via, holder.kind()) {
            (Some(script), _) => Contact::Command(script.clone()),
            (None, HolderKind::Recovery) => {
                let code =
                    RecoveryCode::parse(&source.read_as("recovery code", "Recovery code: ")?)?;
                return Ok(Self::Recovery { slot, code });
            }
            (None, HolderKind::Tpm) => {
                let pin = tpm::key(holder)?.needs_pin().then(|| source.read_as("PIN", "PIN: "));
                Contact::Tpm { holder: holder.clone().into(), pin: pin.transpose()? }
            }
            (None, _) => bail!("the slot {name:?} needs its holder's answer: use --via COMMAND"),
        };
        Ok(Self::Holder { slot, contact })
    }

    pub fn passphrase(&self) -> Option<&[u8]> {
        match self {
            Self::Passphrase(passphrase) => Some(passphrase),
            Self::Recovery { .. } | Self::Holder { .. } => None,
        }
    }

    /// Warns of `--passphrase-file`, if it was read.
    pub fn warn_of_page_cache(&self, session: &Session) {
        if !matches!(
            self,
            Self::Holder { contact: Contact::Command(_) | Contact::Tpm { pin: None, .. }, .. }
        ) {
            session.passphrase().warn_of_page_cache();
        }
    }

    /// Brings the master key into RAM.
    pub fn open(&self, vault: &Vault) -> Result<MasterKey> {
        self.present(|way| vault.open_by(way))
    }

    /// Hands this to a call of the crate that opens the vault.
    pub fn present<T>(&self, call: impl FnOnce(WayIn<'_>) -> tinkey::Result<T>) -> Result<T> {
        match self {
            Self::Passphrase(passphrase) => {
                call(WayIn::Passphrase(passphrase)).map_err(|error| explain(error, passphrase))
            }
            Self::Recovery { slot, code } => Ok(call(WayIn::Recovery(slot, code))?),
            Self::Holder { slot, contact } => Ok(call(WayIn::Holder(slot, &|challenge| {
                Ok(contact.ask(challenge, ANSWER_SECONDS)?)
            }))?),
        }
    }
}

impl Contact {
    /// A command is ended after `seconds`.
    pub fn ask(&self, challenge: &PublicKey, seconds: u32) -> Result<Vec<u8>> {
        match self {
            Self::Command(script) => holder_command::by_shell(script, challenge, seconds),
            Self::Tpm { holder, pin } => tpm::answer(holder, tpm::pin_bytes(pin), challenge),
        }
    }
}
