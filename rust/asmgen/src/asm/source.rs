//! The source text that is being written, with its labels and constants.

use super::address::{constant_label, Address};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt::{self, Display, Write};
use tinkey_registers::Features;

/// Where the code will run. The two forms differ only in the instruction that reads a word of the
/// master key, and in how the function is declared and left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// A `.S` file for Kbuild. The words are DR0-DR3.
    Kernel,
    /// Input for `global_asm!`. The words are in memory.
    Process,
}

/// A place in the code, to jump to.
#[derive(Clone)]
pub(crate) struct Label(String);

impl From<&Label> for Label {
    fn from(label: &Label) -> Self {
        label.clone()
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The source being written, in Intel syntax.
pub(crate) struct Asm {
    pub(crate) target: Target,
    /// Where the code goes when it meets a value that it does not know. That ends the slice with an
    /// error.
    pub(crate) refusal: Label,
    text: RefCell<String>,
    /// Lines that wait to be spread among the multiplications.
    deferred: RefCell<VecDeque<String>>,
    constants: RefCell<Vec<Vec<u64>>>,
    labels: Cell<usize>,
    features: Cell<Features>,
    /// Bit `i` is set if vector register `i` holds nothing that is still needed.
    pub(super) free_vectors: Cell<u32>,
}

impl Asm {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            refusal: Label(".Ltinkey_refusal_0".into()),
            text: RefCell::default(),
            deferred: RefCell::default(),
            constants: RefCell::default(),
            labels: Cell::new(1),
            features: Cell::new(Features::Baseline),
            free_vectors: Cell::new(0),
        }
    }

    /// Writes a line that is no instruction, such as a directive.
    pub(crate) fn line(&self, line: impl Display) {
        writeln!(self.text.borrow_mut(), "{line}").expect("a string takes any text");
    }

    /// Writes an instruction. It stops the build if the CPU that the routine is for cannot run it.
    pub(super) fn instruction(&self, mnemonic: &str, operands: &[&dyn Display], needs: Features) {
        let operands: Vec<_> = operands.iter().map(ToString::to_string).collect();
        let text = format!("{mnemonic} {}", operands.join(", "));
        assert!(needs <= self.features(), "`{text}` needs {needs:?}, in {:?}", self.features());
        self.line(format_args!("\t{}", text.trim_end()));
    }

    /// The set of CPU features that the code being written may use.
    pub(crate) fn features(&self) -> Features {
        self.features.get()
    }

    /// Writes `body` for CPUs with `features`.
    pub(crate) fn for_features(&self, features: Features, body: impl FnOnce()) {
        let before = self.features.replace(features);
        body();
        self.features.set(before);
    }

    /// Writes `body`, with the instructions of `background` spread over its calls of [`Asm::release`].
    /// The two must share no register and no flag, and `body` must not branch.
    pub(crate) fn interleave(&self, background: impl FnOnce(), body: impl FnOnce()) {
        let start = self.text.borrow().len();
        background();
        let lines = self.text.borrow_mut().split_off(start);
        self.deferred.replace(lines.lines().map(String::from).collect());
        body();
        self.release(usize::MAX);
    }

    /// Writes up to `count` instructions that [`Asm::interleave`] holds back.
    pub(crate) fn release(&self, count: usize) {
        let mut deferred = self.deferred.borrow_mut();
        let count = count.min(deferred.len());
        deferred.drain(..count).for_each(|line| self.line(line));
    }

    /// A new label, to be [`Asm::place`]d once.
    pub(crate) fn label(&self, name: impl Display) -> Label {
        Label(format!(".Ltinkey_{name}_{}", self.labels.replace(self.labels.get() + 1)))
    }

    pub(crate) fn place(&self, label: &Label) {
        self.line(format_args!("{label}:"));
    }

    /// The address of read-only `words`.
    pub(crate) fn constant(&self, words: &[u64]) -> Address {
        let mut constants = self.constants.borrow_mut();
        let number = constants.iter().position(|known| known == words).unwrap_or_else(|| {
            constants.push(words.to_vec());
            constants.len() - 1
        });
        Address::of_constant(number)
    }

    /// Writes every constant that the code has named.
    pub(crate) fn write_constants(&self) {
        for (number, words) in self.constants.take().iter().enumerate() {
            self.line(format_args!(".balign 64\n{}:", constant_label(number)));
            words.iter().for_each(|word| self.line(format_args!("\t.quad {word:#x}")));
        }
    }

    pub(crate) fn into_text(self) -> String {
        self.text.into_inner()
    }
}
