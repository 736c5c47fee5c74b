//! HMAC (RFC 2104) and CMAC (RFC 4493), of a message that may come in several requests.
//!
//! The kernel keeps nothing between requests. So the chaining value goes back to the caller, wrapped
//! under the master key as a key is, and bound to the key, the code and the length so far.

use crate::aes::{Aes, CHUNK};
use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::place::Sealed;
use crate::secret_keys::KEY_TILES;
use crate::sha2::{block_len, Hasher, Stretch};
use crate::step::{typed, SHA512_BLOCK};
use crate::strings::{copy_start, room};
use tinkey_core::descriptor::Sha2;
use tinkey_core::key::WrappedKey;
use tinkey_core::secret::{Description, PUBLIC_LEN};
use tinkey_core::task::{Code, MacState, BLOCK};
use tinkey_core::Error;

pub(crate) const LAYOUT: Layout = Layout::new(Needs {
    numbers: 8,
    number_tiles: 1,
    key_tiles: KEY_TILES,
    public_bytes: 2 * CHUNK,
    ..Needs::NOTHING
});

/// The start of a state's associated data. That of a key file has a version in place of the space, so
/// neither can be opened as the other.
const LABEL: &[u8; 10] = b"tinkey mac";

/// One part of a message.
pub(crate) struct Part<'p> {
    pub(crate) code: Code,
    pub(crate) state: Option<MacState<'p>>,
    pub(crate) is_last: bool,
    pub(crate) data: &'p [u8],
}

/// Writes the tag, or the state for the next part.
pub(crate) fn authenticate(
    machine: &Machine<'_>,
    key: &WrappedKey<'_>,
    part: &Part<'_>,
    output: &mut [u8],
) -> Result<usize, Error> {
    let description = key.public.secret()?;
    let before = part.state.map_or(0, |state| u64::from_le_bytes(*state.count));
    let resume = || {
        let Some(MacState { nonce, ciphertext, tag, .. }) = part.state else { return Ok(None) };
        let associated = associated(&description, part.code, before);
        machine.unwrap_state(nonce, &associated, ciphertext, tag).map(Some)
    };
    let result = match part.code {
        Code::Cmac => {
            let aes = Aes::open(machine, key)?;
            cmac(&aes, resume()?.unwrap_or_else(|| machine.string(&[])), part)
        }
        Code::Hmac(_) if description.secret().is_aes() => return Err(Error::WrongKeyType),
        Code::Hmac(hash) => {
            let key = (machine.unwrap(key)?, description.key_len());
            hmac(machine, hash, key, resume()?.map(|state| (state, before)), part)
        }
    };
    if part.is_last {
        // declassify: the tag.
        machine.declassify_string(&result, room(output, part.code.tag_len())?)?;
        return Ok(part.code.tag_len());
    }
    let count = before.checked_add(part.data.len() as u64).ok_or(Error::InputOutOfRange)?;
    let output = room(output, MacState::LEN)?;
    let (start, wrapped) = output.split_at_mut(size_of::<u64>());
    start.copy_from_slice(&count.to_le_bytes());
    machine.wrap_state(&result, &associated(&description, part.code, count), wrapped)?;
    Ok(output.len())
}

fn associated(key: &Description<'_>, code: Code, count: u64) -> [u8; LABEL.len() + PUBLIC_LEN + 9] {
    let mut bytes = [0; LABEL.len() + PUBLIC_LEN + 9];
    let fields: [&[u8]; 4] = [LABEL, key.as_bytes(), &[code.number() as u8], &count.to_le_bytes()];
    bytes.iter_mut().zip(fields.into_iter().flatten()).for_each(|(to, from)| *to = *from);
    bytes
}

/// The tag, or else the chaining value.
fn cmac<'m>(aes: &Aes<'m, '_>, mut state: Sealed<'m>, part: &Part<'_>) -> Sealed<'m> {
    let (machine, len) = (aes.machine, part.data.len());
    let before_last = if part.is_last { len.saturating_sub(1) / BLOCK * BLOCK } else { len };
    let (data, last) = part.data.split_at(before_last);
    for chunk in data.chunks(CHUNK) {
        state = aes.chain(&state, chunk);
    }
    if !part.is_last {
        return state;
    }
    let double =
        |a: Sealed<'_>| machine.compute(1, |out| machine.push(typed::Double { out, a: &a }));
    let (mut subkey, mut block) = (double(aes.encrypt(&machine.string(&[]))), [0; BLOCK]);
    copy_start(&mut block, last);
    if let Some(end) = block.get_mut(last.len()) {
        (*end, subkey) = (0x80, double(subkey));
    }
    aes.chain(&machine.xor_blocks(&state, &subkey), &block)
}

/// The tag, or else the state of the inner hash. `resumed` is such a state, with the bytes of the message
/// that it has taken in.
fn hmac<'m>(
    machine: &'m Machine<'_>,
    hash: Sha2,
    (mut key, key_len): (Sealed<'m>, usize),
    resumed: Option<(Sealed<'m>, u64)>,
    part: &Part<'_>,
) -> Sealed<'m> {
    let block = block_len(hash);
    if key_len > block {
        key = Hasher::new(machine, hash).finish(Stretch::after(&key, key_len, &[]));
    }
    let keyed = |pad: u8| {
        let parts = [&[pad; SHA512_BLOCK][..block]];
        Hasher::new(machine, hash).update(Stretch { secret: Some(&key), skip: 0, parts: &parts })
    };
    let inner = match resumed {
        Some((state, count)) => {
            Hasher { machine, hash, state, taken: count.wrapping_add(block as u64) }
        }
        None => keyed(0x36),
    };
    let data = Stretch { secret: None, skip: 0, parts: &[part.data] };
    if !part.is_last {
        return inner.update(data).state;
    }
    let digest = inner.finish(data);
    keyed(0x5c).finish(Stretch::after(&digest, hash.digest_len(), &[]))
}
