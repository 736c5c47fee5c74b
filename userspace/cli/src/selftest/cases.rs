//! The throwaway keys, and the answers that they must give. The keys are public, so they are good for
//! nothing else.

use super::outcome::{fail, Outcome, Stop};
use tinkey::{Error, Hash, Hsm, Key, KeyType, PrivateKey};

const KNOWN_ANSWERS: &str = include_str!("known-answers.txt");
const MESSAGE: &[u8] = b"tinkey selftest";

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
    /// ECDSA has none, because it is random. Its signatures are verified instead.
    answer: Option<Vec<u8>>,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Sign,
    /// The peer is the key's own public key.
    Derive,
}

/// Imports the key of each of `types` into `hsm`, and returns a case for all that each can do.
pub fn import(hsm: &Hsm, types: &[KeyType]) -> Outcome<Vec<Case>> {
    let mut cases = Vec::new();
    for &key_type in types {
        let mut fields = line(key_type).unwrap_or_default().split(' ');
        let [private, signature, secret] =
            [(); 3].map(|()| base16ct::lower::decode_vec(fields.next()?).ok());
        let key = PrivateKey::parse(&private.unwrap_or_default())
            .and_then(|private| hsm.import(&private))
            .map_err(|error| Stop::from(error).at(format_args!("{key_type} import")))?;
        if key_type.descriptor().signing.is_some() {
            let key = key.clone();
            cases.push(Case { key_type, operation: Operation::Sign, key, answer: signature });
        }
        if key_type.derives() {
            cases.push(Case { key_type, operation: Operation::Derive, key, answer: secret });
        }
    }
    Ok(cases)
}

impl Case {
    /// Such as `p256 sign`.
    pub fn name(&self) -> String {
        match self.operation {
            Operation::Sign => format!("{} sign", self.key_type),
            Operation::Derive => format!("{} derive", self.key_type),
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
            (Some(answer), _) => result == answer,
            (None, Operation::Sign) => {
                let scheme = self.key_type.scheme(Hash::Sha256)?;
                self.key.public_key().verify(scheme, MESSAGE, result).is_ok()
            }
            (None, Operation::Derive) => false,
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
        }
    }
}
