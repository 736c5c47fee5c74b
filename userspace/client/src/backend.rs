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
}

impl Backend {
    /// Every backend of this release.
    pub const ALL: &'static [Self] = &[Self::Register];

    pub(crate) fn number(self) -> u32 {
        match self {
            Self::Register => tinkey_abi::backend::REGISTER,
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Register => "register",
        })
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        error::by_name("backend", Self::ALL, name)
    }
}
