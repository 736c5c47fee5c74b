//! Backends by name.

use crate::{error, Error, Result};
use std::fmt;
use std::str::FromStr;

/// Where secrets live during an operation. Parses from and prints as its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// `register`: in CPU registers. Whatever must be stored is sealed first.
    #[default]
    Register,
    /// `tsx`: in the write set of a hardware transaction.
    Tsx,
    /// `copker`: in the L1 cache, while all other CPUs wait. It resists cold boot only.
    Copker,
}

impl Backend {
    /// Every backend of this release.
    pub const ALL: &'static [Self] = &[Self::Register, Self::Tsx, Self::Copker];

    pub(crate) fn number(self) -> u32 {
        match self {
            Self::Register => tinkey_abi::backend::REGISTER,
            Self::Tsx => tinkey_abi::backend::TSX,
            Self::Copker => tinkey_abi::backend::COPKER,
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Register => "register",
            Self::Tsx => "tsx",
            Self::Copker => "copker",
        })
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        error::by_name("backend", Self::ALL, name)
    }
}
