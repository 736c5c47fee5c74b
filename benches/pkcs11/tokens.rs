//! A scratch directory with the keys `rsa` and `p256` in each place that is compared.

use openssl::ec::{EcGroup, EcKey};
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;
use tinkey::{Hsm, KdfCost, PrivateKey, Store};
use tinkey_engine::Features;

/// SoftHSM2's PIN, and the passphrase of tinkey's vault.
pub const PIN: &str = "123456";

pub const SOFTHSM: &str = "SoftHSM2";
pub const PEM_FILE: &str = "PEM file";

#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    /// tinkey, on this CPU path.
    Tinkey(Features),
    SoftHsm,
    PemFile,
}

impl Token {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tinkey(_) => "tinkey",
            Self::SoftHsm => SOFTHSM,
            Self::PemFile => PEM_FILE,
        }
    }

    fn module(self) -> Option<PathBuf> {
        match self {
            Self::Tinkey(_) => {
                Some(env::current_exe().unwrap().with_file_name("libtinkey_pkcs11.so"))
            }
            Self::SoftHsm => Some("/usr/lib/softhsm/libsofthsm2.so".into()),
            Self::PemFile => None,
        }
    }
}

pub struct Tokens(TempDir);

impl Tokens {
    pub fn create() -> Self {
        let tokens = Self(TempDir::new().unwrap());
        let store = Store::new(tokens.dir().join("store"));
        let vault = store.init(PIN.as_bytes(), KdfCost::with_memory(1).unwrap()).unwrap();
        let hsm = Hsm::unprotected(&vault.open(PIN.as_bytes()).unwrap()).unwrap();
        tokens.write("tinkey.toml", "store = 'store'\nunprotected = true\n");
        fs::create_dir(tokens.dir().join("softhsm")).unwrap();
        tokens.write(
            "softhsm.conf",
            format!("directories.tokendir = {}/softhsm\n", tokens.dir().display()),
        );
        tokens.run(&format!(
            "softhsm2-util --init-token --free --label SoftHSM2 --so-pin {PIN} --pin {PIN}"
        ));

        let p256 = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
        for (name, id, key) in [
            ("rsa", "01", PKey::from_rsa(Rsa::generate(2048).unwrap())),
            ("p256", "02", PKey::from_ec_key(EcKey::generate(&p256).unwrap())),
        ] {
            let pem = key.unwrap().private_key_to_pem_pkcs8().unwrap();
            store.insert(name, &hsm.import(&PrivateKey::parse(&pem).unwrap()).unwrap()).unwrap();
            tokens.write(&format!("{name}.pem"), pem);
            tokens.run(&format!("softhsm2-util --import {name}.pem --token SoftHSM2 --label {name} --id {id} --pin {PIN}"));
        }
        tokens.run(concat!(
            "openssl req -x509 -key rsa.pem -subj /CN=localhost -out rsa.crt",
            " -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
        ));
        tokens
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.dir().join(name), contents).unwrap();
    }

    /// A program that starts in the directory, with only the settings that lead to `token`.
    pub fn command(&self, program: impl AsRef<OsStr>, token: Token) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.dir())
            .env_clear()
            .env("TINKEY_PKCS11_CONFIG", "tinkey.toml")
            .env("SOFTHSM2_CONF", "softhsm.conf")
            .envs(token.module().map(|path| ("PKCS11_MODULE_PATH", path)));
        if let Token::Tinkey(path) = token {
            command.env("TINKEY_CPU", path.name());
        }
        command
    }

    fn run(&self, line: &str) {
        let output = self.command("/bin/sh", Token::SoftHsm).args(["-c", line]).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{line}: {stderr}Has `scripts/setup --tests` run?");
    }
}
