//! The command line. Scripts are written against it: add to it, but change nothing.

mod names;
pub mod slots;

use crate::policy::Rules;
use anyhow::{bail, ensure, Result};
use clap::{Parser, Subcommand, ValueEnum};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use tinkey::{Backend, Fingerprint, Hash, KdfCost, KeyType};
use tinkey_core::List;
use x509_cert::{ext::pkix::name::GeneralName, name::Name};

/// A software HSM that keeps private keys out of RAM
#[derive(Parser)]
#[command(name = "tinkey", version)]
pub struct Args {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The directory of the vault and the key files [default: ~/.local/share/tinkey]
    #[arg(long, global = true, env = "TINKEY_STORE", value_name = "DIR")]
    pub store: Option<PathBuf>,
    /// Read the vault's passphrase, or the recovery code or PIN of --slot, from this file instead of the terminal
    #[arg(long, global = true, env = "TINKEY_PASSPHRASE_FILE", value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
    /// Where secrets live during an operation
    #[arg(long, global = true, env = "TINKEY_BACKEND", value_name = "NAME", default_value_t)]
    pub backend: Backend,
    /// Compute in this process, without the module. This protects nothing
    #[arg(long, global = true, env = "TINKEY_UNPROTECTED", value_parser = switch)]
    pub unprotected: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create the store's vault, with a new master key
    Init {
        /// The memory that each guess at the passphrase costs, 1 to 4096 [default: 64]
        #[arg(long, value_name = "MIB", value_parser = kdf_memory)]
        kdf_memory: Option<KdfCost>,
    },
    /// Load the master key into the CPUs (needs root)
    ///
    /// Through a TPM or a holder, the master key is never in RAM.
    Unlock(slots::Unlock),
    /// Clear the master key from the CPUs (needs root)
    Lock,
    /// Change the vault's passphrase
    ///
    /// With --slot, it replaces a passphrase that is forgotten, or adds one if the vault has none.
    Passwd {
        #[command(flatten)]
        way_in: slots::WayIn,
        /// Read the new passphrase from this file instead of the terminal
        #[arg(long, value_name = "FILE")]
        new_passphrase_file: Option<PathBuf>,
        /// Also change the memory that each guess costs, 1 to 4096
        #[arg(long, value_name = "MIB", value_parser = kdf_memory)]
        kdf_memory: Option<KdfCost>,
    },
    /// Move the store to a new master key, or finish doing so (needs root)
    ///
    /// Key files of this vault that lie in other stores stop working: bring them into this one first.
    Rekey(slots::WayIn),
    /// List, add or remove the vault's slots, which are the ways to open it
    #[command(subcommand)]
    Slot(slots::Slot),
    /// Show the device's state, its protections, and what weakens them here
    Status(Status),
    /// Check tinkey on this machine, with throwaway keys
    ///
    /// It is safe on a machine in service: it neither locks nor unlocks, and opens no store. It says
    /// what it skips and why. Root can run the most checks, while the device is unlocked.
    Selftest(Selftest),
    /// Generate a key that is never in RAM
    Keygen {
        /// The new key's name
        name: String,
        #[arg(long = "type", value_name = "TYPE", help = key_types(), default_value_t = KeyType::P256)]
        key_type: KeyType,
        /// The length of an HMAC key, 1 to 1024 [default: 64]
        #[arg(long, value_name = "BYTES")]
        length: Option<usize>,
        #[command(flatten)]
        rules: Rules,
    },
    /// Wrap an existing private or secret key into the store
    Import(Import),
    /// Narrow a key's policy, for good
    ///
    /// Each rule that is given replaces the key's own, and must be as narrow. Older copies of the key's
    /// file stay as wide as they were, until `tinkey rekey` ends them.
    #[command(mut_group("policy", |group| group.required(true)))]
    Restrict {
        /// The key's name
        name: String,
        #[command(flatten)]
        rules: Rules,
    },
    /// End every copy of a key, for good (needs root)
    Revoke(Revoke),
    /// Show a key's origin, its policy, and whether it is revoked
    Show {
        /// The key's name
        name: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Give a key, its certificate and its ID another name
    Rename {
        /// The key's name
        old: String,
        /// A name that is free
        new: String,
    },
    /// List the store's keys
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a public key
    Pubkey {
        /// The key's name
        name: String,
        /// The encoding
        #[arg(long, default_value = "pem")]
        format: Format,
        #[command(flatten)]
        output: Output,
    },
    /// Request, self-sign, attach or show a key's certificate
    #[command(subcommand)]
    Cert(Cert),
    /// Delete a key and its certificate for good
    Delete {
        /// The key's name
        name: String,
    },
    /// Sign a file
    Sign {
        #[command(flatten)]
        message: Message,
        #[command(flatten)]
        output: Output,
    },
    /// Check a file's signature
    Verify {
        #[command(flatten)]
        message: Message,
        /// The file with the signature
        #[arg(long, value_name = "SIG")]
        signature: PathBuf,
    },
    /// Encrypt a file with AES-GCM
    ///
    /// The result is a random nonce of 12 bytes, the ciphertext, and a tag of 16 bytes.
    Encrypt(Encrypt),
    /// Decrypt an RSA ciphertext, or the result of `encrypt`
    Decrypt(Decrypt),
    /// Compute or check a file's tag: HMAC with an HMAC key, or CMAC with an AES key
    Mac(Mac),
    /// Agree on a secret with a peer, by ECDH or X25519
    Derive {
        /// The key's name
        #[arg(long, value_name = "NAME")]
        key: String,
        /// The peer's public key, as PEM or DER; - is standard input
        #[arg(long, value_name = "PUBLIC_KEY_FILE")]
        peer: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Make a secret for an ML-KEM key, and the ciphertext from which that key recovers it
    Encapsulate(Encapsulate),
    /// Recover the secret in an ML-KEM ciphertext
    ///
    /// A changed ciphertext gives no error, but another secret.
    Decapsulate {
        /// The name of an ML-KEM key
        #[arg(long, value_name = "NAME")]
        key: String,
        #[command(flatten)]
        output: Output,
        /// The ciphertext; - is standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
    /// Measure operations per second, with throwaway keys
    Speed(Speed),
    /// Serve the store's keys to SSH, in the foreground
    Agent {
        /// Where to create the socket, for SSH_AUTH_SOCK
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
        /// Offer only this key; may be repeated [default: every key that SSH can use]
        #[arg(long = "key", value_name = "NAME")]
        keys: Vec<String>,
    },
    /// Print a shell's completions for this command
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write this command's man pages
    ManPages {
        /// An existing directory
        dir: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum Cert {
    /// Write a certificate signing request (CSR)
    Request(Subject),
    /// Write a certificate that the key itself has signed
    SelfSign {
        #[command(flatten)]
        subject: Subject,
        /// How long it is valid
        #[arg(long, value_name = "N", default_value_t = 365)]
        #[arg(value_parser = clap::value_parser!(u16).range(1..))]
        days: u16,
        /// Make it the root of a certificate authority, which may sign other certificates
        #[arg(long)]
        ca: bool,
    },
    /// Store a key's certificate and its chain, in place of any that it has
    Attach {
        /// The key's name
        name: String,
        /// X.509, PKCS#7 or PKCS#12, as PEM or DER; - is standard input
        file: PathBuf,
        /// Read the passphrase of a PKCS#12 FILE from this file instead of the terminal
        #[arg(long, value_name = "FILE")]
        key_passphrase_file: Option<PathBuf>,
    },
    /// Print a key's certificate and its chain
    Show {
        /// The key's name
        name: String,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(clap::Args)]
pub struct Subject {
    /// The key's name
    pub name: String,
    /// Such as 'CN=example.org,O=Example,C=US'
    #[arg(long, value_name = "DN", value_parser = names::subject)]
    pub subject: Name,
    /// A DNS name or an IP address that the certificate is to cover; may be repeated
    #[arg(long = "alt-name", value_name = "HOST", value_parser = names::alt_name)]
    pub alt_names: Vec<GeneralName>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args)]
pub struct Import {
    /// The new key's name
    pub name: String,
    /// PKCS#8, PKCS#1 or SEC 1 as PEM or DER, PKCS#12, an OpenSSH key, or the raw bytes of a secret key; - is standard input
    pub file: PathBuf,
    /// aes128, aes256 or hmac for raw bytes. With any other type, FILE must hold such a key
    #[arg(long = "type", value_name = "TYPE")]
    pub key_type: Option<KeyType>,
    /// Read the passphrase of an encrypted FILE from this file instead of the terminal
    #[arg(long, value_name = "FILE")]
    pub key_passphrase_file: Option<PathBuf>,
    #[command(flatten)]
    pub rules: Rules,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct Revoke {
    /// The key's name
    pub name: Option<String>,
    /// Name the key by its fingerprint instead, if its file is not in the store
    #[arg(long, value_name = "HEX")]
    pub fingerprint: Option<Fingerprint>,
    /// Revoke nothing, but rewrite a damaged list of revoked keys with the lines that are whole
    #[arg(long)]
    pub repair: bool,
}

#[derive(clap::Args)]
pub struct Status {
    /// Fail unless this store's keys can be used now
    #[arg(long)]
    pub check: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Print metrics, in Prometheus's text format
    #[arg(long, conflicts_with = "json")]
    pub prometheus: bool,
}

#[derive(clap::Args)]
pub struct Output {
    /// The file to write; - is standard output
    #[arg(short = 'o', long = "output", value_name = "OUT", default_value = "-")]
    pub path: PathBuf,
}

#[derive(clap::Args)]
pub struct Message {
    /// The key's name
    #[arg(long, value_name = "NAME")]
    pub key: String,
    /// sha224, sha256, sha384, sha512, sha512-224 or sha512-256; not for Ed25519 or ML-DSA [default: sha256]
    #[arg(long)]
    pub hash: Option<Hash>,
    /// The padding of an RSA signature [default: pkcs1]
    #[arg(long)]
    pub padding: Option<SignaturePadding>,
    /// For ML-DSA, up to 255 bytes that say what the signature is for; `verify` needs the same
    #[arg(long, value_name = "TEXT")]
    pub context: Option<OsString>,
    /// For ML-DSA, FILE is not the message but its 64-byte hash, which FIPS 204 calls mu
    #[arg(long, conflicts_with = "context")]
    pub mu: bool,
    /// The message, of any size, or of up to 64 MiB for Ed25519; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
}

#[derive(clap::Args)]
pub struct Encrypt {
    /// The name of an AES key
    #[arg(long, value_name = "NAME")]
    pub key: String,
    /// Additional data, of up to 1 MiB: it is not in the result, but `decrypt` needs the same
    #[arg(long, value_name = "FILE")]
    pub aad: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    /// The plaintext, of up to 16 MiB; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
}

#[derive(clap::Args)]
pub struct Encapsulate {
    /// The name of an ML-KEM key
    #[arg(long, value_name = "NAME", required_unless_present = "peer")]
    pub key: Option<String>,
    /// Someone else's public key instead, as PEM or DER; - is standard input
    #[arg(long, value_name = "PUBLIC_KEY_FILE", conflicts_with = "key")]
    pub peer: Option<PathBuf>,
    /// The file to write the secret to, while OUT gets the ciphertext; - is standard output
    #[arg(long, value_name = "FILE")]
    pub secret: PathBuf,
    #[command(flatten)]
    pub output: Output,
}

#[derive(clap::Args)]
pub struct Mac {
    /// The name of an HMAC or AES key
    #[arg(long, value_name = "NAME")]
    pub key: String,
    /// HMAC's hash: sha256, sha384 or sha512 [default: sha256]
    #[arg(long)]
    pub hash: Option<Hash>,
    /// Write nothing, but check the raw tag in this file
    #[arg(long, value_name = "TAG", conflicts_with = "path")]
    pub verify: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    /// The message, of any size; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
}

#[derive(clap::Args)]
pub struct Decrypt {
    /// The key's name
    #[arg(long, value_name = "NAME")]
    pub key: String,
    /// The padding of an RSA ciphertext [default: oaep]
    #[arg(long)]
    pub padding: Option<EncryptionPadding>,
    /// OAEP's hash: any that `sign` takes, or sha1, which is OpenSSL's default [default: sha256]
    #[arg(long)]
    pub hash: Option<Hash>,
    /// For an AES key, the additional data that `encrypt` was given
    #[arg(long, value_name = "FILE")]
    pub aad: Option<PathBuf>,
    #[command(flatten)]
    pub output: Output,
    /// The ciphertext; - is standard input
    #[arg(default_value = "-")]
    pub file: PathBuf,
}

#[derive(clap::Args)]
pub struct Speed {
    /// The key types to measure
    #[arg(value_name = "TYPE", default_values_t = KeyType::GENERATED.to_vec())]
    pub types: Vec<KeyType>,
    /// How long to measure each
    #[arg(long, value_name = "N", default_value = "3", value_parser = seconds)]
    pub seconds: Duration,
    /// How many threads work at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: u16,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Selftest {
    /// The groups of checks to run [default: all]
    #[arg(value_name = "GROUP")]
    pub checks: Vec<Checks>,
    /// Use only this type of key; may be repeated [default: all]
    #[arg(long = "type", value_name = "TYPE")]
    pub types: Vec<KeyType>,
    /// Also run the checks that stall every CPU, or that can put registers in RAM
    #[arg(long)]
    pub disruptive: bool,
    /// Print JSON, with no secret in it
    #[arg(long)]
    pub json: bool,
}

/// They run in this order. Custody comes last, because a request may find that a CPU has lost its key.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Checks {
    /// Known answers on every CPU, for each CPU path and backend
    Answers,
    /// How long interrupts stay off
    Slices,
    /// Requests per second through the device
    Rate,
    /// perf's samples hold no register of the assembly
    Sampling,
    /// Another CPU finds only zeros in the arena of tsx
    Mimosa,
    /// The arena of copker stays out of RAM
    Canary,
    /// Every CPU holds the master key, and defends it
    Custody,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Pem,
    Der,
    Ssh,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SignaturePadding {
    Pkcs1,
    Pss,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum EncryptionPadding {
    Oaep,
    Pkcs1,
    None,
}

/// The help of `--type`, which names every type that can be generated.
fn key_types() -> String {
    List { items: KeyType::GENERATED, conjunction: "or" }.to_string()
}

/// Parses `--unprotected`. It is strict, so that no stray value of the variable turns protection off.
fn switch(text: &str) -> Result<bool> {
    match text {
        "1" | "true" => Ok(true),
        "" | "0" | "false" => Ok(false),
        _ => bail!("TINKEY_UNPROTECTED must be 1 or 0"),
    }
}

fn kdf_memory(text: &str) -> Result<KdfCost> {
    Ok(KdfCost::with_memory(text.parse()?)?)
}

fn seconds(text: &str) -> Result<Duration> {
    let time = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!time.is_zero(), "it must be above 0");
    Ok(time)
}
