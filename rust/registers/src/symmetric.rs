//! Hands each use of a secret key to its mode.

use crate::aes::{self, Aes};
use crate::layout::Layout;
use crate::mac::{self, Part};
use crate::machine::Machine;
use crate::strings::room;
use crate::{gcm, key_wrap};
use tinkey_core::key::WrappedKey;
use tinkey_core::task::{Direction, Mode, Task};
use tinkey_core::Error;

pub(crate) fn layout(task: &Task<'_>) -> &'static Layout {
    match task {
        Task::Cipher { .. } => &aes::LAYOUT,
        Task::Mac { .. } => &mac::LAYOUT,
        Task::KeyWrap { .. } => &key_wrap::LAYOUT,
    }
}

pub(crate) fn perform(
    machine: &Machine<'_>,
    key: &WrappedKey<'_>,
    task: Task<'_>,
    output: &mut [u8],
) -> Result<usize, Error> {
    match task {
        Task::Cipher { direction, mode, text, .. } => {
            cipher(&Aes::open(machine, key)?, direction, mode, text, output)
        }
        Task::Mac { code, state, is_last, data, .. } => {
            mac::authenticate(machine, key, &Part { code, state, is_last, data }, output)
        }
        Task::KeyWrap { direction: Direction::Forward, scheme, data, .. } => {
            key_wrap::wrap(&Aes::open(machine, key)?, scheme, data, output)
        }
        Task::KeyWrap { direction: Direction::Back, scheme, data, .. } => {
            key_wrap::unwrap(&Aes::open(machine, key)?, scheme, data, output)
        }
    }
}

fn cipher(
    aes: &Aes<'_, '_>,
    direction: Direction,
    mode: Mode<'_>,
    text: &[u8],
    output: &mut [u8],
) -> Result<usize, Error> {
    let len = text.len();
    match (mode, direction) {
        (Mode::Gcm(gcm), Direction::Forward) => return gcm::encrypt(aes, &gcm, text, output),
        (Mode::Gcm(gcm), Direction::Back) => return gcm::decrypt(aes, &gcm, text, output),
        (Mode::Ecb, _) => aes.blockwise(direction, None, text, room(output, len)?),
        (Mode::Cbc(iv), _) => aes.blockwise(direction, Some(*iv), text, room(output, len)?),
        (Mode::Ctr(first), _) => aes.ctr(u128::from_be_bytes(*first), text, room(output, len)?),
    }
    .map(|()| len)
}
