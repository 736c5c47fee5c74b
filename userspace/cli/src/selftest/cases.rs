//! The throwaway keys, and the answers that they must give. The keys are public, so they are good for
//! nothing else.

use super::outcome::{fail, Outcome, Stop};
use std::sync::LazyLock;
use tinkey::{Error, Gcm, Hash, Hsm, Key, KeyType, Mac, Mode, PrivateKey};

const KNOWN_ANSWERS: &str = include_str!("known-answers.txt");
const MESSAGE: &[u8] = b"tinkey selftest";
/// The message for secret keys. It is long enough to fill a slice.
static LONG_MESSAGE: LazyLock<Vec<u8>> = LazyLock::new(|| MESSAGE.repeat(10_000));
const NONCE: &[u8] = b"twelve bytes";

/// The rest of the line of known answers for this type of key, if there is one.
fn line(key_type: KeyType) -> Option<&'static str> {
    let start = format!("{key_type} ");
    KNOWN_ANSWERS.lines().find_map(|line| line.strip_prefix(&start))
}

pub fn is_known(key_type: KeyType) -> bool {
    line(key_type).is_some()
}

/// One operation with a throwaway key.
pub struct Case {
    pub key_type: KeyType,
    pub operation: Operation,
    key: Key,
    /// What ML-KEM decapsulates.
    ciphertext: Vec<u8>,
    /// ECDSA and ML-DSA have none, because they are random. Their signatures are verified instead.
    answer: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Sign,
    /// The peer is the key's own public key.
    Derive,
    Decapsulate,
    /// The same with a changed ciphertext, which gives another secret.
    Reject,
    /// With GCM, and the short message as additional data. The answer is the SHA-256 of the result.
    Encrypt,
    /// The code, and its name.
    Mac(Mac, &'static str),
}

/// Imports the key of each of `types` into `hsm`, and returns a case for all that each can do.
pub fn import(hsm: &Hsm, types: &[KeyType]) -> Outcome<Vec<Case>> {
    let mut cases = Vec::new();
    for &key_type in types {
        let mut fields = line(key_type).unwrap_or_default().split([' ', ':']);
        let mut next = || base16ct::lower::decode_vec(fields.next()?).ok();
        let bytes = next().unwrap_or_default();
        let ciphertext = key_type.decapsulates().then(&mut next).flatten().unwrap_or_default();
        let private = if key_type.is_secret() {
            PrivateKey::from_secret(key_type, &bytes)
        } else {
            PrivateKey::parse(&bytes)
        };
        let key = private
            .and_then(|private| hsm.import(&private))
            .map_err(|error| Stop::from(error).at(format_args!("{key_type} import")))?;
        for (operation, answer) in operations(key_type).into_iter().zip([next(), next()]) {
            let case = |operation| Case {
                key_type,
                operation,
                key: key.clone(),
                ciphertext: ciphertext.clone(),
                answer,
            };
            cases.extend(operation.map(case));
        }
    }
    Ok(cases)
}

/// What the two answers on a line are for.
fn operations(key_type: KeyType) -> [Option<Operation>; 2] {
    let hmac = |hash, name| Some(Operation::Mac(Mac::Hmac(hash), name));
    match key_type.secret().map(|secret| secret.is_aes()) {
        Some(true) => [Some(Operation::Encrypt), Some(Operation::Mac(Mac::Cmac, "cmac"))],
        Some(false) => [hmac(Hash::Sha256, "sha256"), hmac(Hash::Sha512, "sha512")],
        None if key_type.decapsulates() => [Some(Operation::Decapsulate), Some(Operation::Reject)],
        None => [
            key_type.descriptor().signing.map(|_| Operation::Sign),
            key_type.derives().then_some(Operation::Derive),
        ],
    }
}

impl Case {
    /// Such as `p256 sign`.
    pub fn name(&self) -> String {
        match self.operation {
            Operation::Sign => format!("{} sign", self.key_type),
            Operation::Derive => format!("{} derive", self.key_type),
            Operation::Decapsulate => format!("{} decapsulate", self.key_type),
            Operation::Reject => format!("{} reject", self.key_type),
            Operation::Encrypt => format!("{} encrypt", self.key_type),
            Operation::Mac(_, name) => format!("{} {name}", self.key_type),
        }
    }

    /// Makes one request, and checks its result.
    pub fn check(&self, hsm: &Hsm) -> Outcome<()> {
        self.judge(&self.perform(hsm)?)
    }

    pub fn perform(&self, hsm: &Hsm) -> Outcome<Vec<u8>> {
        self.perform_with(hsm, &self.key).map_err(|error| Stop::from(error).at(self.name()))
    }

    pub fn judge(&self, result: &[u8]) -> Outcome<()> {
        let is_right = match (&self.answer, self.operation) {
            (Some(answer), Operation::Encrypt) => {
                Hash::Sha256.digest_reader(result).is_ok_and(|digest| digest == *answer)
            }
            (Some(answer), _) => result == answer,
            (None, Operation::Sign) => {
                let scheme = self.key_type.scheme(Hash::Sha256)?;
                self.key.public_key().verify(scheme, MESSAGE, result).is_ok()
            }
            (None, _) => false,
        };
        if !is_right {
            return fail(format_args!("{}: the answer is wrong", self.name()));
        }
        Ok(())
    }

    /// Checks that the key is refused if one bit of its tag is wrong.
    pub fn check_refusal(&self, hsm: &Hsm) -> Outcome<()> {
        let mut damaged = self.key.as_bytes().to_vec();
        damaged.last_mut().into_iter().for_each(|byte| *byte ^= 1);
        match self.perform_with(hsm, &Key::from_bytes(&damaged)?) {
            Err(Error::DamagedKey(_)) => Ok(()),
            Err(error) => Err(Stop::from(error).at("a damaged key")),
            Ok(_) => fail("a damaged key was not refused"),
        }
    }

    fn perform_with(&self, hsm: &Hsm, key: &Key) -> tinkey::Result<Vec<u8>> {
        match self.operation {
            Operation::Sign => hsm.sign(key, self.key_type.scheme(Hash::Sha256)?, MESSAGE),
            Operation::Derive => hsm.derive(key, key.public_key()).map(|secret| secret.to_vec()),
            Operation::Decapsulate => Ok(hsm.decapsulate(key, &self.ciphertext)?.to_vec()),
            Operation::Reject => {
                let mut changed = self.ciphertext.clone();
                changed.last_mut().into_iter().for_each(|byte| *byte = !*byte);
                Ok(hsm.decapsulate(key, &changed)?.to_vec())
            }
            Operation::Encrypt => {
                hsm.encrypt_aes(key, Mode::Gcm(Gcm::new(NONCE).with_aad(MESSAGE)), &LONG_MESSAGE)
            }
            Operation::Mac(mac, _) => hsm.mac(key, mac, &LONG_MESSAGE),
        }
    }
}
