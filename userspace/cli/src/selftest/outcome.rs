//! How a check ends.

use std::fmt::Display;
use tinkey::Error;

/// What a check has found, if it passed.
pub type Outcome<T = String> = Result<T, Stop>;

/// Why a check did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Skipped(String),
    /// Every transaction of a request aborted. That skips the check, or the part of it in hand.
    Aborted,
    Failed(String),
}

pub fn skip<T>(why: impl Display) -> Outcome<T> {
    Err(Stop::Skipped(why.to_string()))
}

pub fn fail<T>(why: impl Display) -> Outcome<T> {
    Err(Stop::Failed(why.to_string()))
}

impl Stop {
    /// Says where a failure happened.
    pub fn at(self, place: impl Display) -> Self {
        match self {
            Self::Failed(why) => Self::Failed(format!("{place}: {why}")),
            Self::Skipped(_) | Self::Aborted => self,
        }
    }
}

/// An error fails a check, unless it says only that the check cannot run here and now.
impl From<Error> for Stop {
    #[expect(clippy::wildcard_enum_match_arm, reason = "an error that is not listed must fail")]
    fn from(error: Error) -> Self {
        match error {
            Error::NotAdministrator => Self::Skipped("it needs CAP_SYS_ADMIN".into()),
            Error::OtherVault => Self::Skipped("another vault was unlocked meanwhile".into()),
            Error::Locked | Error::DeviceMissing | Error::DeviceDenied | Error::AbiVersion => {
                Self::Skipped(error.to_string())
            }
            Error::Unsupported(why) if why == tinkey_core::Error::Aborted.to_string() => {
                Self::Aborted
            }
            error => Self::Failed(format!("{:#}", anyhow::Error::from(error))),
        }
    }
}
