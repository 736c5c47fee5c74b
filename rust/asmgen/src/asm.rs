//! The assembler's side of the generator: text, labels, constants, and who holds which register.

use crate::Target;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt::{self, Display, Write};

/// Appends instructions in Intel syntax. Each is a format string.
macro_rules! emit {
    ($asm:expr, $($line:literal),+ $(,)?) => {{ $($asm.line(format_args!("\t{}", format_args!($line)));)+ }};
}
pub(crate) use emit;

/// The source being written.
pub(crate) struct Asm {
    pub(crate) target: Target,
    text: RefCell<String>,
    /// Lines that wait to be spread among the multiplications.
    deferred: RefCell<VecDeque<String>>,
    constants: RefCell<Vec<Vec<u64>>>,
    labels: Cell<usize>,
    /// Bit `i` is set if `xmm<i>` holds nothing that is still needed.
    free_vectors: Cell<u16>,
    vaes: Cell<bool>,
    /// Whether `rbp` holds a limb, in place of the workspace's address.
    pub(crate) rbp_is_lent: Cell<bool>,
}

impl Asm {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            text: RefCell::default(),
            deferred: RefCell::default(),
            constants: RefCell::default(),
            labels: Cell::new(0),
            free_vectors: Cell::new(0),
            vaes: Cell::new(false),
            rbp_is_lent: Cell::new(false),
        }
    }

    pub(crate) fn line(&self, line: impl Display) {
        let line = line.to_string();
        writeln!(self.text.borrow_mut(), "{line}").expect("a string takes any text");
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
    pub(crate) fn label(&self, name: impl Display) -> String {
        format!(".Ltinkey_{name}_{}", self.labels.replace(self.labels.get() + 1))
    }

    pub(crate) fn place(&self, label: &str) {
        self.line(format_args!("{label}:"));
    }

    /// Runs `body` as many times as the public `counter` says, which must be at least once.
    pub(crate) fn repeat(&self, counter: impl Display, body: impl FnOnce()) {
        let again = self.label("again");
        self.place(&again);
        body();
        emit!(self, "sub {counter}, 1", "jnz {again}");
    }

    /// As [`Asm::repeat`], for a count that may be zero.
    pub(crate) fn repeat_if_any(&self, counter: impl Display, body: impl FnOnce()) {
        self.unless(&counter, 0, || self.repeat(&counter, body));
    }

    /// Runs `body` unless the public `value` is `exception`.
    pub(crate) fn unless(&self, value: impl Display, exception: usize, body: impl FnOnce()) {
        let skip = self.label("skip");
        emit!(self, "cmp {value}, {exception}", "je {skip}");
        body();
        self.place(&skip);
    }

    /// Runs the case that the public `value` names. The last one stands for any other value.
    ///
    /// It compares and branches: an indirect jump would need a retpoline, which makes calls.
    pub(crate) fn switch(
        &self,
        value: impl Display,
        cases: impl IntoIterator<Item = usize>,
        body: impl Fn(usize),
    ) {
        let (done, mut cases) = (self.label("done"), cases.into_iter().peekable());
        while let Some(case) = cases.next() {
            if cases.peek().is_none() {
                body(case);
            } else {
                let next = self.label("case");
                emit!(self, "cmp {value}, {case}", "jne {next}");
                body(case);
                emit!(self, "jmp {done}");
                self.place(&next);
            }
        }
        self.place(&done);
    }

    /// The address of read-only `words`.
    pub(crate) fn constant(&self, words: &[u64]) -> Address {
        let mut constants = self.constants.borrow_mut();
        let index = constants.iter().position(|known| known == words).unwrap_or_else(|| {
            constants.push(words.to_vec());
            constants.len() - 1
        });
        at(format!("rip + .Ltinkey_constant_{index}"))
    }

    /// Lets `body` claim the vector registers of `mask` too.
    pub(crate) fn with_vectors(&self, mask: u16, body: impl FnOnce()) {
        let before = self.free_vectors.get();
        self.free_vectors.set(before | mask);
        body();
        self.free_vectors.set(before);
    }

    /// Writes `body` for CPUs with VAES.
    pub(crate) fn with_vaes(&self, body: impl FnOnce()) {
        self.vaes.set(true);
        body();
        self.vaes.set(false);
    }

    pub(crate) fn has_vaes(&self) -> bool {
        self.vaes.get()
    }

    pub(crate) fn free_vectors(&self) -> usize {
        self.free_vectors.get().count_ones() as usize
    }

    /// Claims `N` vector registers until they are dropped. Running out stops the build: there is
    /// nowhere to spill to.
    pub(crate) fn vectors<const N: usize>(&self) -> [Vector<'_>; N] {
        [(); N].map(|()| {
            let free = self.free_vectors.get();
            assert!(free != 0, "out of vector registers");
            self.free_vectors.set(free & (free - 1));
            Vector { number: free.trailing_zeros(), asm: self }
        })
    }

    pub(crate) fn finish(self) -> String {
        for (index, words) in self.constants.take().iter().enumerate() {
            self.line(".balign 32");
            self.place(&format!(".Ltinkey_constant_{index}"));
            words.iter().for_each(|word| emit!(self, ".quad {word:#x}"));
        }
        self.line(".popsection");
        self.text.into_inner()
    }
}

/// A claimed vector register. It prints as its low half.
pub(crate) struct Vector<'a> {
    number: u32,
    asm: &'a Asm,
}

impl Vector<'_> {
    pub(crate) fn ymm(&self) -> String {
        format!("ymm{}", self.number)
    }

    /// Copies limb `half` of the low two to a general register.
    pub(crate) fn get(&self, half: usize, to: &str) {
        match half {
            0 => emit!(self.asm, "vmovq {to}, {self}"),
            _ => emit!(self.asm, "vpextrq {to}, {self}, 1"),
        }
    }

    /// Sets limb `half` of the low two. The first clears the second.
    pub(crate) fn set(&self, half: usize, from: &str) {
        match half {
            0 => emit!(self.asm, "vmovq {self}, {from}"),
            _ => emit!(self.asm, "vpinsrq {self}, {self}, {from}, 1"),
        }
    }

    /// Copies the high lane of `lanes` here.
    pub(crate) fn get_high(&self, lanes: &Self) {
        let lanes = lanes.ymm();
        emit!(self.asm, "vextracti128 {self}, {lanes}, 1");
    }

    /// Copies `block` to the high lane.
    pub(crate) fn set_high(&self, block: &Self) {
        let lanes = self.ymm();
        emit!(self.asm, "vinserti128 {lanes}, {lanes}, {block}, 1");
    }

    pub(crate) fn clear(&self) {
        emit!(self.asm, "vpxor {self}, {self}, {self}");
    }
}

impl Display for Vector<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "xmm{}", self.number)
    }
}

impl Drop for Vector<'_> {
    fn drop(&mut self) {
        self.asm.free_vectors.set(self.asm.free_vectors.get() | 1 << self.number);
    }
}

/// A memory operand.
#[derive(Clone)]
pub(crate) struct Address {
    base: String,
    offset: usize,
}

/// The memory that `base` points to.
pub(crate) fn at(base: impl Into<String>) -> Address {
    Address { base: base.into(), offset: 0 }
}

impl Address {
    pub(crate) fn plus(&self, offset: usize) -> Self {
        Self { base: self.base.clone(), offset: self.offset + offset }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{} + {}]", self.base, self.offset)
    }
}
