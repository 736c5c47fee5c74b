//! Backends by name.

use crate::{error, Error, Result};
use std::fmt;
use std::str::FromStr;
use tinkey_abi::obstacle;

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

/// How the tsx backend's transactions have ended since the module was loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transactions {
    /// They committed.
    pub commits: u64,
    /// They aborted as another CPU or a device touched their memory.
    pub conflict_aborts: u64,
    /// They aborted as they did not fit the cache.
    pub capacity_aborts: u64,
    /// They aborted for any other cause, such as an NMI.
    pub other_aborts: u64,
}

pub(crate) fn describe(obstacle: u8) -> &'static str {
    match obstacle {
        obstacle::NO_RTM => "the CPU lacks RTM, or has it switched off",
        obstacle::TAA => "the CPU is open to TSX Asynchronous Abort",
        obstacle::NO_COMMIT => "a trial transaction never committed",
        obstacle::NOT_ENABLED => "it needs the module parameter copker=1",
        obstacle::HYPERVISOR => "a hypervisor controls the caches",
        obstacle::SMT => "threads of one core share no-fill mode, so SMT must be off from before the module loads",
        obstacle::NOT_WRITE_BACK => "its arena is not write-back memory",
        _ => "the module does not offer it",
    }
}
