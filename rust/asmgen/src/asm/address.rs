//! Addresses. Every register in one must be public.

use super::register::Gpr;
use std::fmt::{self, Display};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Register(Gpr),
    Sum(Gpr, Gpr),
    /// The read-only constant with this number.
    Constant(usize),
}

/// An address in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Address {
    base: Base,
    offset: usize,
}

/// The address in `base`.
pub(crate) const fn at(base: Gpr) -> Address {
    Address { base: Base::Register(base), offset: 0 }
}

/// The sum of two registers, as an address.
pub(crate) const fn at_sum(base: Gpr, index: Gpr) -> Address {
    Address { base: Base::Sum(base, index), offset: 0 }
}

impl Address {
    pub(super) const fn of_constant(number: usize) -> Self {
        Self { base: Base::Constant(number), offset: 0 }
    }

    pub(crate) const fn plus(self, offset: usize) -> Self {
        Self { offset: self.offset + offset, ..self }
    }
}

pub(super) fn constant_label(number: usize) -> String {
    format!(".Ltinkey_constant_{number}")
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.offset;
        match self.base {
            Base::Register(base) => write!(f, "[{base} + {offset}]"),
            Base::Sum(base, index) => write!(f, "[{base} + {index} + {offset}]"),
            Base::Constant(number) => write!(f, "[rip + {} + {offset}]", constant_label(number)),
        }
    }
}
