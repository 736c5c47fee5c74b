//! The memory that a slice may touch, and the rules for stores.
//!
//! No store leaves a mark behind: it is public, sealed or declared, or else a violation.

use crate::contract::{control, Contract, Declared, Span};
use crate::keystream::Ledger;
use crate::mark::{Mark, Word};
use crate::{ciphered, released, Footprint, Rdrand, Violation};
use std::collections::HashSet;
use std::mem::offset_of;
use tinkey_core::MasterKey;
use tinkey_registers::step::{at, Routine, Step};
use tinkey_registers::workspace::Envelope;
use tinkey_registers::Features;

/// Bytes at an address.
#[derive(Clone)]
pub(crate) struct Region {
    pub(crate) address: u64,
    pub(crate) bytes: Vec<u8>,
}

impl Region {
    /// Where the `len` bytes at `address` lie, if all are in here.
    fn span(&self, address: u64, len: usize) -> Option<Span> {
        let start = address.wrapping_sub(self.address) as usize;
        Some(start..start.checked_add(len).filter(|&end| end <= self.bytes.len())?)
    }

    fn value(&self, span: Span) -> u64 {
        let bytes = &self.bytes[span];
        let narrow = |_| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        bytes.try_into().map_or_else(narrow, u64::from_le_bytes)
    }
}

/// The `N` bytes at `offset`.
pub(crate) fn field<const N: usize>(workspace: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| workspace[offset + index])
}

/// The steps that have yet to run.
pub(crate) fn pending_steps(workspace: &[u8]) -> impl Iterator<Item = Step> + '_ {
    let next = u16::from_le_bytes(field(workspace, control!(cursor.next))).into();
    let end = u32::from_le_bytes(field(workspace, control!(cursor.end))) as usize;
    let word = |offset| u64::from_le_bytes(field(workspace, offset));
    let step = move |start| Step(std::array::from_fn(|index| word(start + 8 * index)));
    (next..end).step_by(size_of::<Step>()).map(step)
}

fn overlap(a: &Span, b: &Span) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

fn covers(outer: &Span, inner: &Span) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// The three arguments of `tinkey_slice`.
pub(crate) struct Arguments {
    pub(crate) workspace: Region,
    pub(crate) custody: Region,
    pub(crate) words: Region,
}

impl Arguments {
    pub(crate) fn master_key(&self) -> MasterKey {
        std::array::from_fn(|index| self.words.bytes[index] ^ self.custody.bytes[index])
    }
}

/// The memory of one slice.
pub(crate) struct Memory<'a> {
    pub(crate) arguments: Arguments,
    pub(crate) ledger: &'a mut Ledger,
    constants: &'a Region,
    /// The plaintext of a key that is being imported.
    imported: Span,
    step: Option<Step>,
    /// The form of the routine that the step names.
    pub(crate) routine: Option<(Routine, Features)>,
    contract: Contract,
    /// The bytes of declared results that this run of the step has stored.
    declassified: HashSet<usize>,
    /// The only declared result that the step may store, if the checker can work that out.
    answer: Option<Vec<u8>>,
    /// The routines of the steps that ended.
    pub(crate) finished: Vec<(Routine, Features)>,
    /// How far into the constants the slice has read.
    pub(crate) constants_read: usize,
    pub(crate) footprint: Footprint,
    /// Which word of the master key was read last.
    pub(crate) key_word: usize,
    /// Which word of the debug registers the latest instruction wrote, if it did.
    pub(crate) written_word: Option<usize>,
    rdrand: &'a mut Rdrand,
}

impl<'a> Memory<'a> {
    pub(crate) fn new(
        arguments: Arguments,
        constants: &'a Region,
        imported: Span,
        ledger: &'a mut Ledger,
        rdrand: &'a mut Rdrand,
    ) -> Self {
        let mut memory = Self {
            arguments,
            ledger,
            constants,
            imported,
            step: None,
            routine: None,
            contract: Contract::default(),
            declassified: HashSet::new(),
            answer: None,
            finished: Vec::new(),
            constants_read: 0,
            footprint: Footprint::default(),
            key_word: 0,
            written_word: None,
            rdrand,
        };
        memory.begin_step();
        memory.contract.declared.push(Contract::key_check());
        memory
    }

    fn begin_step(&mut self) {
        self.step = pending_steps(&self.arguments.workspace.bytes).next();
        self.routine = self.step.as_ref().and_then(Routine::of);
        self.contract = Contract::of(self.step.as_ref());
        self.declassified.clear();
        self.ledger.end_wrapping();
        let workspace = &self.arguments.workspace.bytes;
        self.answer = self.step.and_then(|step| {
            ciphered::answer(&step, workspace, self.ledger)
                .or_else(|| released::answer(&step, workspace, self.ledger))
        });
    }

    /// Reads at most eight bytes.
    #[inline]
    pub(crate) fn load(&mut self, address: u64, len: usize) -> Result<Word, Violation> {
        let Arguments { workspace, custody, words } = &self.arguments;
        if let Some(span) = workspace.span(address, len) {
            self.footprint.add(span.start);
            let mark = if overlap(&span, &self.contract.master_key) {
                Mark::MASTER
            } else if overlap(&span, &self.imported) {
                Mark::SECRET
            } else {
                Mark::PUBLIC
            };
            Ok(Word { value: workspace.value(span), mark })
        } else if let Some(span) = self.constants.span(address, len) {
            self.footprint.add(!span.start);
            self.constants_read = self.constants_read.max(span.end);
            Ok(Word::public(self.constants.value(span)))
        } else if let Some(span) = words.span(address, len) {
            self.key_word = span.start / 8;
            Ok(Word { value: words.value(span), mark: Mark::MASTER })
        } else {
            let span = custody.span(address, len).ok_or(Violation::StrayRead)?;
            Ok(Word::public(custody.value(span)))
        }
    }

    /// Whether `address` lies in what stands for the debug registers.
    pub(crate) fn is_debug_register(&self, address: u64) -> bool {
        self.arguments.words.span(address, 1).is_some()
    }

    fn is_seeding(&self) -> bool {
        matches!(self.routine, Some((Routine::Seed, _)))
    }

    pub(crate) fn random(&mut self) -> Result<Option<u64>, Violation> {
        self.is_seeding().then(|| self.rdrand.draw()).ok_or(Violation::BeyondFeatures)
    }

    /// Only the step that seeds may write a debug register, and only with a whole word of secret.
    #[cold]
    fn store_debug_register(
        &mut self,
        address: u64,
        len: usize,
        word: Word,
    ) -> Result<(), Violation> {
        let is_allowed =
            |span: &Span| self.is_seeding() && len == 8 && span.start.is_multiple_of(8);
        let span = self.arguments.words.span(address, len).filter(is_allowed);
        let span = span.ok_or(Violation::StrayWrite)?;
        self.written_word = Some(span.start / 8);
        self.arguments.words.bytes[span].copy_from_slice(&word.value.to_le_bytes());
        (word.mark == Mark::SECRET).then_some(()).ok_or(Violation::WrongResult)
    }

    /// Writes at most eight bytes.
    pub(crate) fn store(&mut self, address: u64, len: usize, word: Word) -> Result<(), Violation> {
        let Some(span) = self.arguments.workspace.span(address, len) else {
            return self.store_debug_register(address, len, word);
        };
        self.footprint.add(span.start);
        if self.contract.inputs().any(|input| overlap(input, &span)) {
            return Err(Violation::InputOverwritten);
        }
        if !self.contract.outputs.iter().any(|output| covers(output, &span)) {
            return Err(Violation::StrayWrite);
        }
        let bytes = &mut self.arguments.workspace.bytes[span.clone()];
        bytes.copy_from_slice(&word.value.to_le_bytes()[..len]);

        if !word.mark.is_public() {
            match word.mark.sealed_by() {
                Some(keystream) if !self.is_declared(&span) => {
                    self.ledger.spend(keystream, word.value)?
                }
                _ => self.declassify(span.clone(), word.value)?,
            }
        }
        if span.contains(&control!(cursor.next)) {
            self.finished.extend(self.routine);
            self.begin_step();
        }
        Ok(())
    }

    fn declared(&self, span: &Span) -> Option<&Declared> {
        self.contract.declared.iter().find(|declared| covers(&declared.span, span))
    }

    fn is_declared(&self, span: &Span) -> bool {
        self.declared(span).is_some()
    }

    fn declassify(&mut self, mut span: Span, value: u64) -> Result<(), Violation> {
        let &Declared { span: Span { start, .. }, limit } =
            self.declared(&span).ok_or(Violation::UnsealedStore)?;
        // The check of the master key is a declared result of the first step too.
        if let Some(answer) = self.answer.as_ref().filter(|_| limit > 1) {
            if answer[span.start - start..][..span.len()] != value.to_le_bytes()[..span.len()] {
                return Err(Violation::NotTheAnswer);
            }
        }
        if value > limit || !span.all(|byte| self.declassified.insert(byte)) {
            return Err(Violation::ResultTooLarge);
        }
        let master_key = self.arguments.master_key();
        let mut key_words = master_key.chunks(8).chain(self.arguments.words.bytes.chunks(8));
        if key_words.any(|word| word == value.to_le_bytes()) && value > 1 {
            return Err(Violation::MasterKeyExposed);
        }
        if let (Some(step), Some((Routine::Wrap, _))) = (self.step, self.routine) {
            let envelope = step.get(at::Wrap::AT.envelope);
            let [nonce, tag] = [offset_of!(Envelope, nonce), offset_of!(Envelope, tag)]
                .map(|offset| field(&self.arguments.workspace.bytes, envelope + offset));
            let given = &self.arguments.workspace.bytes[self.contract.master_key.clone()];
            self.ledger.begin_wrapping(given.try_into().unwrap_or(&master_key), nonce, tag);
        }
        Ok(())
    }
}
