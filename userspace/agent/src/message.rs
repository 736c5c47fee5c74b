//! The requests and responses of the agent protocol (draft-miller-ssh-agent), without their lengths.

use crate::constraints::Constraints;
use crate::private::Plaintext;
use crate::wire::{self, Fields};
use anyhow::{bail, ensure, Result};

/// OpenSSH's limits on a message and on a list of keys.
pub const MAX_LEN: usize = 256 << 10;
const MAX_IDENTITIES: usize = 2048;

pub const FAILURE: u8 = 5;
pub const SUCCESS: u8 = 6;
const REMOVE_ALL_RSA1_IDENTITIES: u8 = 9;
const REQUEST_IDENTITIES: u8 = 11;
const IDENTITIES_ANSWER: u8 = 12;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
const ADD_IDENTITY: u8 = 17;
const REMOVE_IDENTITY: u8 = 18;
const REMOVE_ALL_IDENTITIES: u8 = 19;
const ADD_SMARTCARD_KEY: u8 = 20;
const REMOVE_SMARTCARD_KEY: u8 = 21;
const LOCK: u8 = 22;
const UNLOCK: u8 = 23;
const ADD_ID_CONSTRAINED: u8 = 25;
const ADD_SMARTCARD_KEY_CONSTRAINED: u8 = 26;
const EXTENSION: u8 = 27;
const EXTENSION_RESPONSE: u8 = 29;

const QUERY: &[u8] = b"query";
const SESSION_BIND: &[u8] = b"session-bind@openssh.com";

pub enum Request<'a> {
    List,
    Sign {
        blob: &'a [u8],
        data: &'a [u8],
        flags: u32,
    },
    Add(Addition<'a>),
    Remove(&'a [u8]),
    RemoveAll,
    /// `ssh-add -D` still asks this for the keys of SSH 1, of which there are none.
    RemoveAllObsolete,
    Lock(&'a [u8]),
    Unlock(&'a [u8]),
    /// Its fields are left to the route, which must learn of a malformed binding too.
    Bind(Fields<'a>),
    Query,
    UnknownExtension,
}

pub struct Addition<'a> {
    pub key: Plaintext<'a>,
    pub comment: &'a [u8],
    pub constraints: Constraints,
    pub request_len: usize,
}

impl<'a> Request<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut fields = Fields(bytes);
        let request = match fields.byte()? {
            REQUEST_IDENTITIES => Self::List,
            SIGN_REQUEST => {
                Self::Sign { blob: fields.string()?, data: fields.string()?, flags: fields.u32()? }
            }
            // Like OpenSSH, this honours constraints after either number.
            ADD_IDENTITY | ADD_ID_CONSTRAINED => {
                let (key, comment) = (Plaintext::read(&mut fields)?, fields.string()?);
                let (constraints, request_len) = (Constraints::parse(fields)?, bytes.len());
                return Ok(Self::Add(Addition { key, comment, constraints, request_len }));
            }
            REMOVE_IDENTITY => Self::Remove(fields.string()?),
            REMOVE_ALL_IDENTITIES => Self::RemoveAll,
            REMOVE_ALL_RSA1_IDENTITIES => Self::RemoveAllObsolete,
            LOCK => Self::Lock(fields.string()?),
            UNLOCK => Self::Unlock(fields.string()?),
            EXTENSION => match fields.string()? {
                SESSION_BIND => return Ok(Self::Bind(fields)),
                QUERY => Self::Query,
                _ => return Ok(Self::UnknownExtension),
            },
            ADD_SMARTCARD_KEY | ADD_SMARTCARD_KEY_CONSTRAINED | REMOVE_SMARTCARD_KEY => {
                bail!("the agent loads no PKCS#11 libraries")
            }
            number => bail!("its type, {number}, is unknown"),
        };
        fields.end().map(|()| request)
    }
}

/// Takes the blob and the comment of each key.
pub fn identities(keys: &[(Vec<u8>, Vec<u8>)]) -> Result<Vec<u8>> {
    let count = keys.len();
    let fields: Vec<&[u8]> = keys.iter().flat_map(|(blob, text)| [&blob[..], text]).collect();
    let response =
        [&[IDENTITIES_ANSWER][..], &(count as u32).to_be_bytes(), &wire::strings(&fields)].concat();
    ensure!(
        count <= MAX_IDENTITIES && response.len() <= MAX_LEN,
        "OpenSSH cannot take a list of {count} keys: choose some with --key"
    );
    Ok(response)
}

pub fn signature(signature: &[u8]) -> Vec<u8> {
    [vec![SIGN_RESPONSE], wire::strings(&[signature])].concat()
}

/// The answer to [`Request::Query`].
pub fn extensions() -> Vec<u8> {
    [vec![EXTENSION_RESPONSE], wire::strings(&[QUERY, SESSION_BIND])].concat()
}
