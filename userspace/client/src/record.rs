//! What PKCS#11 knows beyond a key file. docs/formats.md has the layout.

use crate::{armour, Error, Fingerprint, Result};
use std::collections::BTreeMap;

const LABEL: &str = "TINKEY OBJECTS";
const VERSION: u8 = 1;
const MALFORMED: Error = Error::DamagedRecord("its fields are malformed");

/// PKCS#11's attributes of one object, by their numbers.
pub type Attributes = BTreeMap<u64, Vec<u8>>;

/// The attributes of one or more objects, each of which is a *part*.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    /// The key that it is about. A record that lies beside another key does not count.
    pub(crate) key: Option<Fingerprint>,
    /// A file of the store. For as long as that exists, it holds these objects, and the record does not.
    pub(crate) waits_for: Option<String>,
    /// Whether the key has no public key object.
    pub lacks_public_half: bool,
    /// The objects, by their numbers.
    pub parts: BTreeMap<u64, Attributes>,
}

impl Record {
    /// The part that is a key's private half.
    pub const PRIVATE: u64 = 1;
    /// The part that is its public half.
    pub const PUBLIC: u64 = 2;
    /// `CKA_LABEL`.
    pub const LABEL: u64 = 3;
    /// `CKA_ID`.
    pub const ID: u64 = 0x102;
    /// `CKA_PUBLIC_KEY_INFO`.
    pub const PUBLIC_KEY_INFO: u64 = 0x129;
    /// The most bytes that a record holds, so that its file stays below the store's limit.
    pub const MAX_LEN: usize = 640 << 10;

    /// A record with one part.
    pub fn of(part: u64, attributes: Attributes) -> Self {
        Self { parts: [(part, attributes)].into(), ..Self::default() }
    }

    /// The labels and IDs, by which its objects are looked up.
    pub(crate) fn tags(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.parts
            .values()
            .flat_map(|part| [Self::LABEL, Self::ID].map(|kind| part.get(&kind)))
            .flatten()
    }

    pub(crate) fn to_pem(&self) -> Result<String> {
        let mut bytes = vec![VERSION, self.lacks_public_half.into()];
        put(&mut bytes, self.key.as_ref().map_or(&[], |key| key.as_bytes()));
        put(&mut bytes, self.waits_for.as_deref().unwrap_or_default().as_bytes());
        for (part, attributes) in &self.parts {
            for (kind, value) in attributes {
                bytes.extend([part, kind].into_iter().flat_map(|number| number.to_le_bytes()));
                put(&mut bytes, value);
            }
        }
        Error::check_limit("object", &bytes, Self::MAX_LEN)?;
        Ok(armour::encode(LABEL, &bytes))
    }

    pub(crate) fn from_pem(text: &[u8]) -> Result<Self> {
        let bytes = armour::decode(LABEL, text, Error::DamagedRecord)?;
        let rest = &mut &bytes[..];
        let [VERSION, lacks_public_half] = take(rest)? else {
            return Err(Error::newer_format("object"));
        };
        let key = take_value(rest)?.try_into().ok().map(Fingerprint);
        let waits_for = String::from_utf8(take_value(rest)?).ok().filter(|file| !file.is_empty());
        let mut record = Self {
            key,
            waits_for,
            lacks_public_half: lacks_public_half != 0,
            parts: BTreeMap::new(),
        };
        while !rest.is_empty() {
            let [part, kind] = [take(rest)?, take(rest)?].map(u64::from_le_bytes);
            record.parts.entry(part).or_default().insert(kind, take_value(rest)?);
        }
        Ok(record)
    }
}

fn put(bytes: &mut Vec<u8>, value: &[u8]) {
    bytes.extend((value.len() as u32).to_le_bytes().iter().chain(value));
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N]> {
    let (field, rest) = bytes.split_first_chunk().ok_or(MALFORMED)?;
    *bytes = rest;
    Ok(*field)
}

fn take_value(bytes: &mut &[u8]) -> Result<Vec<u8>> {
    let length = u32::from_le_bytes(take(bytes)?) as usize;
    bytes.split_off(..length).map(Vec::from).ok_or(MALFORMED)
}
