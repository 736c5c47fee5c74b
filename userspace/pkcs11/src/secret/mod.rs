//! Computes with secret keys.

mod key;
mod ram;
mod stream;
mod tag;

pub use key::Secret;
pub use ram::{unwrap as unwrap_in_ram, wrap as wrap_in_ram};
pub use stream::Stream;
pub use tag::Tagging;
