//! The directory that holds a vault and key files.

mod change;
mod edit;
mod files;
mod index;
mod layout;
mod objects;
mod original;
mod rekey;
mod revoke;
mod seal;
mod slots;
mod writer;

pub use edit::Edit;
pub use layout::Store;
pub use objects::Entry;
