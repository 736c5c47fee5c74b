//! Reads backends, hashes, key types and uses from the names that they print as.

use crate::{Backend, Error, Hash, KeyType, Result, Use};
use std::str::FromStr;

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("backend", Self::ALL, name)
    }
}

impl FromStr for Hash {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("hash", Self::ALL, name)
    }
}

impl FromStr for KeyType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("key type", Self::GENERATED, name)
    }
}

impl FromStr for Use {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        by_name("use", Self::ALL, name)
    }
}

/// Finds the item of `all` that is called `name`. If there is none, the error lists the choices.
fn by_name<T: Copy + ToString>(what: &str, all: &[T], name: &str) -> Result<T> {
    all.iter().copied().find(|item| item.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let choices = all.iter().map(T::to_string).collect::<Vec<_>>().join(", ");
        Error::Unsupported(format!("this release has no {what} {name:?}: it offers {choices}"))
    })
}
