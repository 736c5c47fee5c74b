//! The vault: the master key, encrypted once in each of its slots. docs/formats.md has the layout.

mod contents;
mod exchange;
mod fields;
mod holder;
mod passphrase;
mod recovery;
mod slot;
mod way_in;

pub use contents::Vault;
pub use exchange::Ask;
pub(crate) use exchange::Point;
pub use holder::{Holder, HolderKind};
pub use passphrase::{passphrase_in_file, KdfCost};
pub use recovery::RecoveryCode;
pub use way_in::WayIn;
