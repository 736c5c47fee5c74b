//! The registers. This is the only file that knows their names.

use std::fmt::{self, Display};
use std::marker::PhantomData;

/// How much of a general register, or of memory, an instruction takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Byte,
    Word,
    Dword,
    Qword,
}

/// A general register, or its low end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gpr {
    number: usize,
    size: Size,
}

macro_rules! general_registers {
    ($($name:ident = $number:literal),*) => {
        $(pub(crate) const $name: Gpr = Gpr { number: $number, size: Size::Qword };)*
    };
}

general_registers!(RAX = 0, RCX = 1, RDX = 2, RBX = 3, RSP = 4, RBP = 5, RSI = 6, RDI = 7);
general_registers!(R8 = 8, R9 = 9, R10 = 10, R11 = 11, R12 = 12, R13 = 13, R14 = 14, R15 = 15);

impl Gpr {
    /// Its low 32 bits. Writing them clears the others.
    pub(crate) const fn dword(self) -> Self {
        Self { size: Size::Dword, ..self }
    }

    pub(crate) const fn word(self) -> Self {
        Self { size: Size::Word, ..self }
    }

    pub(crate) const fn byte(self) -> Self {
        Self { size: Size::Byte, ..self }
    }
}

impl Display for Gpr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { number, size } = *self;
        let name = ["ax", "cx", "dx", "bx", "sp", "bp", "si", "di"].get(number);
        match (name, size) {
            (Some(name), Size::Qword) => write!(f, "r{name}"),
            (Some(name), Size::Dword) => write!(f, "e{name}"),
            (Some(name), Size::Word) => write!(f, "{name}"),
            (Some(name), Size::Byte) => write!(f, "{}l", name.trim_end_matches('x')),
            (None, Size::Qword) => write!(f, "r{number}"),
            (None, Size::Dword) => write!(f, "r{number}d"),
            (None, Size::Word) => write!(f, "r{number}w"),
            (None, Size::Byte) => write!(f, "r{number}b"),
        }
    }
}

/// An MMX register. They serve as eight more places for limbs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mmx(usize);

pub(crate) const MM: [Mmx; 8] = [Mmx(0), Mmx(1), Mmx(2), Mmx(3), Mmx(4), Mmx(5), Mmx(6), Mmx(7)];

impl Display for Mmx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "mm{}", self.0)
    }
}

/// One of the debug registers that hold the master key.
#[derive(Clone, Copy)]
pub(crate) struct DebugRegister(usize);

pub(crate) const DEBUG: [DebugRegister; 4] =
    [DebugRegister(0), DebugRegister(1), DebugRegister(2), DebugRegister(3)];

impl Display for DebugRegister {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dr{}", self.0)
    }
}

/// How much of a vector register an instruction takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Width {
    Xmm,
    Ymm,
    Zmm,
}

/// The low lanes of a vector register, for as long as that is claimed. A *lane* is 128 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lanes<'a> {
    number: usize,
    width: Width,
    claim: PhantomData<&'a ()>,
}

impl<'a> Lanes<'a> {
    /// The low lane of a register that has one fixed use, and so is never claimed.
    pub(crate) const fn fixed(number: usize) -> Self {
        Self { number, width: Width::Xmm, claim: PhantomData }
    }

    pub(crate) const fn ymm(self) -> Self {
        Self { width: Width::Ymm, ..self }
    }

    pub(crate) const fn zmm(self) -> Self {
        Self { width: Width::Zmm, ..self }
    }

    /// These lanes as a result, of which only the words with a bit in `mask` are written.
    pub(crate) const fn only(self, mask: Mask) -> Masked<'a> {
        assert!(mask.0 != 0, "the first mask register stands for no mask");
        Masked { lanes: self, mask: Some(mask), clears: false }
    }

    /// As many lanes of the same register as `other` has.
    pub(crate) const fn like(self, other: Lanes<'_>) -> Self {
        Self { width: other.width, ..self }
    }

    /// As many lanes of the same register as the wider of the two has.
    pub(crate) fn widest(self, other: Lanes<'_>) -> Self {
        Self { width: self.width.max(other.width), ..self }
    }

    pub(crate) const fn bytes(self) -> usize {
        match self.width {
            Width::Xmm => 16,
            Width::Ymm => 32,
            Width::Zmm => 64,
        }
    }

    pub(super) const fn number(self) -> usize {
        self.number
    }

    pub(super) const fn width(self) -> Width {
        self.width
    }
}

impl Display for Lanes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.width {
            Width::Xmm => write!(f, "xmm{}", self.number),
            Width::Ymm => write!(f, "ymm{}", self.number),
            Width::Zmm => write!(f, "zmm{}", self.number),
        }
    }
}

/// A mask register of AVX-512.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mask(usize);

pub(crate) const K: [Mask; 8] =
    [Mask(0), Mask(1), Mask(2), Mask(3), Mask(4), Mask(5), Mask(6), Mask(7)];

impl Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "k{}", self.0)
    }
}

/// A result that may be under a mask. Only instructions without an operand in memory take one, because
/// a secret mask would make their pattern of addresses secret.
#[derive(Clone, Copy)]
pub(crate) struct Masked<'a> {
    lanes: Lanes<'a>,
    mask: Option<Mask>,
    clears: bool,
}

impl Masked<'_> {
    /// The words without a bit in the mask become zero, where they would have kept their values.
    pub(crate) const fn else_zero(self) -> Self {
        Self { clears: true, ..self }
    }
}

impl<'a> From<Lanes<'a>> for Masked<'a> {
    fn from(lanes: Lanes<'a>) -> Self {
        Self { lanes, mask: None, clears: false }
    }
}

impl Display for Masked<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lanes.fmt(f)?;
        self.mask.map_or(Ok(()), |mask| write!(f, " {{{mask}}}"))?;
        f.write_str(if self.clears { " {z}" } else { "" })
    }
}
