//! The part of the command line that is about the vault's slots.

use clap::{ArgGroup, Subcommand};
use std::path::PathBuf;
use tinkey::Vault;
use tinkey_abi::MAX_CHALLENGE_SECONDS;
use tinkey_tpm::Pcrs;

/// How long the holder has for its answer, unless `--expires` says otherwise.
pub const ANSWER_SECONDS: u32 = 600;
/// The same for each slot that `--unattended` tries.
pub const UNATTENDED_SECONDS: u32 = 20;
/// Where `--unattended` looks for the programs that ask holders, unless `--holders` says otherwise.
pub const HOLDERS_DIR: &str = "/etc/tinkey/holders";

#[derive(clap::Args)]
pub struct WayIn {
    /// Open the vault by this slot instead of the passphrase
    #[arg(long, value_name = "NAME")]
    pub slot: Option<String>,
    /// Ask the slot's holder with this shell command, which reads a public key and writes the result of ECDH
    #[arg(long, value_name = "COMMAND", requires = "slot")]
    pub via: Option<String>,
}

impl WayIn {
    /// The slot that is named, unless that is the passphrase's.
    pub fn holders_slot(&self) -> Option<&str> {
        self.slot.as_deref().filter(|&name| name != Vault::PASSPHRASE_SLOT)
    }
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("exchange").args(["via", "challenge", "answer"]))]
#[command(group = ArgGroup::new("slots").args(["slot", "unattended"]))]
pub struct Unlock {
    #[command(flatten)]
    pub way_in: WayIn,
    /// Write a public key for the slot's holder, who must do ECDH with it; - is standard output
    #[arg(long, value_name = "OUT", requires = "slot")]
    pub challenge: Option<PathBuf>,
    /// Finish with the holder's 32 bytes; - is standard input
    #[arg(long, value_name = "FILE", requires = "slot")]
    pub answer: Option<PathBuf>,
    /// How long to wait for the answer, 1 to 3600 [default: 600, or 20 for each slot with --unattended]
    #[arg(long, value_name = "SECONDS", requires = "slots", conflicts_with = "answer")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_CHALLENGE_SECONDS)))]
    pub expires: Option<u32>,
    /// Try each slot that needs nobody: a TPM without a PIN, or a holder that has a program
    #[arg(long, conflicts_with = "exchange")]
    pub unattended: bool,
    /// The directory of those programs, each named as its slot [default: /etc/tinkey/holders]
    #[arg(long, value_name = "DIR", requires = "unattended", conflicts_with = "slot")]
    pub holders: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Slot {
    /// List the slots
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add a slot. That takes an existing way in, even if the device is unlocked
    ///
    /// To add the passphrase slot back, run `tinkey passwd --slot NAME`.
    Add(Add),
    /// Remove a slot, unless it is the last
    ///
    /// It still opens older copies of the vault, which have the same master key until `tinkey rekey`.
    Remove {
        /// The slot's name
        name: String,
        #[command(flatten)]
        way_in: WayIn,
    },
    /// Remove every slot but the passphrase, even if their list was tampered with
    ///
    /// With --slot, it also sets a new passphrase.
    Reset {
        #[command(flatten)]
        way_in: WayIn,
        /// Read the new passphrase from this file instead of the terminal
        #[arg(long, value_name = "FILE", requires = "slot")]
        new_passphrase_file: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
#[command(group = ArgGroup::new("kind").args(["holder", "tpm", "recovery"]).required(true))]
pub struct Add {
    /// The new slot's name
    pub name: String,
    /// For whoever has the private half of this P-256 key, as PEM or DER; - is standard input
    #[arg(long, value_name = "PUBLIC_KEY_FILE")]
    pub holder: Option<PathBuf>,
    /// For a new recovery code, which is printed once
    #[arg(long)]
    pub recovery: bool,
    /// For this machine's TPM
    #[arg(long)]
    pub tpm: bool,
    #[arg(long, value_name = "LIST", conflicts_with_all = ["holder", "recovery"])]
    #[arg(help = format!("The PCRs that must keep their present values [default: {}]", Pcrs::default()))]
    pub pcrs: Option<Pcrs>,
    /// Have the TPM demand a PIN too
    #[arg(long, conflicts_with_all = ["holder", "recovery"])]
    pub pin: bool,
    /// Read that PIN from this file instead of the terminal; implies --pin
    #[arg(long, value_name = "FILE", conflicts_with_all = ["holder", "recovery"])]
    pub pin_file: Option<PathBuf>,
    #[command(flatten)]
    pub way_in: WayIn,
}
