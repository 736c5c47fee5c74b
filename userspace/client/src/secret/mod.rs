//! All that the client knows of secret keys, apart from the requests that use them.

mod key;
mod mac;
mod mode;
pub mod padding;
mod wrap;

pub use mac::Mac;
pub use mode::{Counter, Gcm, Mode};
pub use wrap::KeyWrap;
