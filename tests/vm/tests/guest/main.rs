//! The tests in the guest, but for those of custody. docs/testing.md describes them.

mod backends;
mod cli;
mod curves;
mod dumps;
mod kunit;
mod lattices;
mod load;
mod policy;
mod rekey;
mod runner;
mod secret_keys;
mod slots;
mod tpm;

use tinkey_oracle::soak;
use tinkey_vm::{Guest, Options, Store};

/// A guest that is unlocked, and its store.
fn unlocked(options: Options) -> (Guest, Store) {
    let guest = options.no_kunit().boot();
    let store = Store::create(&guest, "store");
    guest.unlock(&store);
    (guest, store)
}
