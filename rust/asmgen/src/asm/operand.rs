//! The operands that may be of more than one kind.

use super::address::Address;
use super::register::{Gpr, Lanes, Size};
use std::fmt::{self, Display};

/// A general register, or an integer in memory. An [`Address`] alone stands for 64 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    Register(Gpr),
    Memory(Address, Size),
}

impl Address {
    pub(crate) const fn byte(self) -> Place {
        Place::Memory(self, Size::Byte)
    }

    pub(crate) const fn word(self) -> Place {
        Place::Memory(self, Size::Word)
    }

    pub(crate) const fn dword(self) -> Place {
        Place::Memory(self, Size::Dword)
    }

    pub(crate) const fn qword(self) -> Place {
        Place::Memory(self, Size::Qword)
    }
}

impl From<Gpr> for Place {
    fn from(register: Gpr) -> Self {
        Self::Register(register)
    }
}

impl From<Address> for Place {
    fn from(address: Address) -> Self {
        address.qword()
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(register) => register.fmt(f),
            Self::Memory(address, Size::Byte) => write!(f, "byte ptr {address}"),
            Self::Memory(address, Size::Word) => write!(f, "word ptr {address}"),
            Self::Memory(address, Size::Dword) => write!(f, "dword ptr {address}"),
            Self::Memory(address, Size::Qword) => write!(f, "qword ptr {address}"),
        }
    }
}

/// A number that is part of an instruction.
#[derive(Clone, Copy)]
pub(crate) struct Immediate(i32);

impl From<i32> for Immediate {
    fn from(value: i32) -> Self {
        Self(value)
    }
}

impl From<usize> for Immediate {
    fn from(value: usize) -> Self {
        Self(value.try_into().expect("an immediate fits 32 bits"))
    }
}

impl Display for Immediate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An integer that an instruction reads.
#[derive(Clone, Copy)]
pub(crate) enum Source {
    Place(Place),
    Immediate(Immediate),
}

macro_rules! sources {
    ($($kind:ty => $variant:ident),*) => {$(
        impl From<$kind> for Source {
            fn from(source: $kind) -> Self {
                Self::$variant(source.into())
            }
        }
    )*};
}

sources!(Gpr => Place, Address => Place, Place => Place, i32 => Immediate, usize => Immediate);

impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Place(place) => place.fmt(f),
            Self::Immediate(value) => value.fmt(f),
        }
    }
}

/// The lanes of a vector register, or as many bytes of memory as the instruction takes.
#[derive(Clone, Copy)]
pub(crate) enum Packed<'a> {
    Register(Lanes<'a>),
    Memory(Address),
}

impl<'a> Packed<'a> {
    pub(super) fn register(self) -> Option<Lanes<'a>> {
        match self {
            Self::Register(lanes) => Some(lanes),
            Self::Memory(_) => None,
        }
    }
}

impl<'a> From<Lanes<'a>> for Packed<'a> {
    fn from(lanes: Lanes<'a>) -> Self {
        Self::Register(lanes)
    }
}

impl From<Address> for Packed<'_> {
    fn from(address: Address) -> Self {
        Self::Memory(address)
    }
}

impl Display for Packed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Register(lanes) => lanes.fmt(f),
            Self::Memory(address) => address.fmt(f),
        }
    }
}
