//! Runs a few instructions on given contents of the registers, so that tests can hold the
//! emulator's model of an instruction against a CPU, and its marks against its values.

use crate::cpu::Cpu;
use crate::flat::Flat;
use crate::instruction::{Decoded, LANES, RSI};
use crate::mark::{Mark, Word};
use crate::{Cpuid, Violation};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use std::array::from_fn;

const MEMORY_WORDS: usize = 64;

/// One `T` for each 64-bit word that a [`Snippet`] may read or write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C, align(64))]
pub struct State<T> {
    /// The lanes of ZMM0-31.
    pub vectors: [[T; LANES]; 32],
    /// The memory. `rsi` points at its middle.
    pub memory: [T; MEMORY_WORDS],
    /// k0 to k7.
    pub masks: [T; 8],
    /// `rax`, `rcx` and `rdx`.
    pub general: [T; 3],
}

impl<T> State<T> {
    /// Calls `word` for each word, in the order of the fields.
    pub fn from_fn(mut word: impl FnMut() -> T) -> Self {
        let mut next = |_| word();
        Self {
            vectors: from_fn(|_| from_fn(&mut next)),
            memory: from_fn(&mut next),
            masks: from_fn(&mut next),
            general: from_fn(&mut next),
        }
    }

    /// The words, in the order of the fields.
    pub fn words(&self) -> impl Iterator<Item = &T> {
        let vectors = self.vectors.as_flattened().iter();
        vectors.chain(&self.memory).chain(&self.masks).chain(&self.general)
    }
}

/// Instructions without a branch.
pub struct Snippet(Vec<Decoded>);

impl Snippet {
    /// The instructions in `code` before the first `ret`.
    pub fn new(code: &[u8]) -> Self {
        let all = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
        let body = all.take_while(|iced| iced.mnemonic() != Mnemonic::Ret);
        Self(body.map(|iced| Decoded::new(iced, None)).collect())
    }

    /// Runs on `values`, of which those in `secret` are marked, and updates both.
    pub fn run(
        &self,
        allowed: Cpuid,
        values: &mut State<u64>,
        secret: &mut State<bool>,
    ) -> Result<(), Violation> {
        let word = |value, is_secret| Word {
            value,
            mark: if is_secret { Mark::SECRET } else { Mark::PUBLIC },
        };
        let words = values.memory.iter().zip(secret.memory).map(|(&v, s)| word(v, s)).collect();
        let mut cpu = Cpu::new(Flat { words, is_writable: true });
        cpu.allowed = allowed;
        cpu.vectors = from_fn(|n| from_fn(|i| word(values.vectors[n][i], secret.vectors[n][i])));
        cpu.masks = from_fn(|n| word(values.masks[n], secret.masks[n]));
        for n in 0..values.general.len() {
            cpu.general[n] = word(values.general[n], secret.general[n]);
        }
        cpu.general[usize::from(RSI)] = Word::public(Flat::address(MEMORY_WORDS / 2));

        self.0.iter().try_for_each(|op| cpu.execute(op).map(drop))?;
        *values = state_of(&cpu, |word| word.value);
        *secret = state_of(&cpu, |word| !word.mark.is_public());
        Ok(())
    }
}

fn state_of<T>(cpu: &Cpu<Flat>, part: impl Fn(Word) -> T) -> State<T> {
    State {
        vectors: from_fn(|n| cpu.vectors[n].map(&part)),
        memory: from_fn(|index| part(cpu.memory.words[index])),
        masks: cpu.masks.map(&part),
        general: from_fn(|n| part(cpu.general[n])),
    }
}
