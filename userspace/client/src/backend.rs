//! The backends, and what each one offers.

use crate::KeyType;
use std::fmt;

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

    /// Whether this backend can compute with keys of this type. Whether the
    /// backend itself can be used on this machine is for [`Status::offers`](crate::Status::offers)
    /// to say. Only the register backend makes and imports keys.
    pub fn supports(self, key_type: KeyType) -> bool {
        match self {
            Self::Register => true,
            Self::Tsx | Self::Copker => key_type.descriptor().in_arena,
        }
    }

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
