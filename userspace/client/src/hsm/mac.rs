//! Computes and checks the tags of messages of any length.

use super::Hsm;
use crate::wiped::Wiped;
use crate::{Error, Key, Mac, Result};
use std::{fmt, io};
use subtle::ConstantTimeEq;
use tinkey_abi::mac::{AFTER_STATE, PART_UNIT, STATE_LEN, UNFINISHED};
use tinkey_abi::operation;
use tinkey_core::task::Code;

/// The most bytes of a message that go into one request.
const PART_LEN: usize = 256 << 10;
const _: () = assert!(PART_LEN.is_multiple_of(PART_UNIT));

impl Hsm {
    /// The tag of a message.
    pub fn mac(&self, key: &Key, mac: Mac, message: &[u8]) -> Result<Vec<u8>> {
        let mut chain = Chain { code: mac.code(key.key_type())?, state: None };
        let last = chain.take_all_but_last(self, key, &[], message)?;
        chain.finish(self, key, last)
    }

    /// Checks the whole tag of a message, in constant time. A wrong one is [`Error::BadTag`].
    pub fn verify_mac(&self, key: &Key, mac: Mac, message: &[u8], tag: &[u8]) -> Result<()> {
        compare(&self.mac(key, mac, message)?, tag)
    }

    /// Starts on a message that comes in parts.
    pub fn begin_mac(&self, key: &Key, mac: Mac) -> Result<MacStream> {
        let chain = Some(Chain { code: mac.code(key.key_type())?, state: None });
        Ok(MacStream { hsm: self.clone(), key: key.clone(), chain, pending: Wiped::default() })
    }
}

/// A message of any length whose tag is being computed, in constant memory. Between requests, the
/// state of the computation is encrypted under the master key.
///
/// Short parts are gathered first, so a refusal by the key's policy may come only at the end. After any
/// error, the stream gives no tag.
pub struct MacStream {
    hsm: Hsm,
    key: Key,
    /// It is `None` once a part has been lost.
    chain: Option<Chain>,
    /// What the backend has not seen yet: at most [`PART_LEN`] bytes.
    pending: Wiped,
}

impl MacStream {
    /// Adds the next part of the message.
    pub fn update(&mut self, data: &[u8]) -> Result<()> {
        let mut chain = self.chain.take().ok_or(Error::StreamFailed)?;
        let rest = chain.take_all_but_last(&self.hsm, &self.key, &self.pending, data)?;
        if self.pending.len() + data.len() > PART_LEN {
            self.pending.remove_front(PART_LEN);
        }
        self.pending.append(rest);
        self.chain = Some(chain);
        Ok(())
    }

    /// The tag of all the parts.
    pub fn finish(self) -> Result<Vec<u8>> {
        self.chain.ok_or(Error::StreamFailed)?.finish(&self.hsm, &self.key, &self.pending)
    }

    /// As [`Hsm::verify_mac`].
    pub fn verify(self, tag: &[u8]) -> Result<()> {
        compare(&self.finish()?, tag)
    }
}

/// Lets [`io::copy`] feed the stream. A failure holds this crate's [`Error`].
impl io::Write for MacStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.update(data).map(|()| data.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for MacStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MacStream").field("key", &self.key).finish_non_exhaustive()
    }
}

/// The requests for one message, each of which passes its state on to the next.
struct Chain {
    code: Code,
    state: Option<[u8; STATE_LEN]>,
}

impl Chain {
    /// Sends `pending` and `data` in parts of [`PART_LEN`], and returns what is left of `data`. A part
    /// is sent only if more follows it, because CMAC needs to know its last block.
    fn take_all_but_last<'a>(
        &mut self,
        hsm: &Hsm,
        key: &Key,
        mut pending: &[u8],
        mut data: &'a [u8],
    ) -> Result<&'a [u8]> {
        while pending.len() + data.len() > PART_LEN {
            let (part, rest) = data.split_at(PART_LEN - pending.len());
            let mut state = [0; STATE_LEN];
            hsm.fill(operation::MAC, key, &self.input(UNFINISHED, pending, part), &mut state)?;
            (self.state, pending, data) = (Some(state), &[], rest);
        }
        Ok(data)
    }

    fn finish(self, hsm: &Hsm, key: &Key, last: &[u8]) -> Result<Vec<u8>> {
        let mut tag = vec![0; self.code.tag_len()];
        hsm.fill(operation::MAC, key, &self.input(0, last, &[]), &mut tag)?;
        Ok(tag)
    }

    fn input(&self, flags: u32, first: &[u8], second: &[u8]) -> Wiped {
        let (flags, state) = match &self.state {
            Some(state) => (flags | AFTER_STATE, &state[..]),
            None => (flags, &[][..]),
        };
        let header = [self.code.number(), flags].map(u32::to_le_bytes);
        Wiped::concat(&[header.as_flattened(), state, first, second])
    }
}

fn compare(own: &[u8], given: &[u8]) -> Result<()> {
    Error::check_length("tag", given, own.len())?;
    bool::from(own.ct_eq(given)).then_some(()).ok_or(Error::BadTag)
}
