//! The host's side of the tests in the guest, and the [`device`] that the guest's programs call.
//! docs/testing.md describes the tests.
//!
//! Every call panics if it fails or waits too long, as befits a test.
//!
//! ```no_run
//! use tinkey_vm::{Guest, Scanner, Store};
//!
//! let guest = Guest::options().boot();
//! let store = Store::create(&guest, "store");
//! let key = store.import("key", 2048);
//! guest.unlock(&store);
//! let signer = guest.spawn(&format!("while echo hello | {store} sign --key key; do :; done"));
//! let frozen = guest.freeze_in_slice();
//! assert!(Scanner::new(store.secrets() + key.secrets()).scan(&frozen.dump()).is_empty());
//! drop(frozen);
//! signer.kill();
//! guest.finish();
//! ```

pub mod curves;
pub mod device;
mod digits;
mod dumps;
mod exchange;
mod frozen;
mod guest;
mod jobs;
mod kernel;
mod lattice_key;
pub mod lattices;
mod operation;
mod qmp;
mod request;
mod runs;
mod scan;
mod secrets;
mod store;
mod symmetric;
mod tpm;

pub use dumps::Dumps;
pub use exchange::Exchange;
pub use frozen::{Cpu, Frozen};
pub use guest::{Guest, Options};
pub use jobs::{Job, Jobs, Output};
pub use kernel::{built, guest_kernel, kernel_has};
pub use lattice_key::LatticeKey;
pub use operation::Operation;
pub use request::Request;
pub use scan::{assert_found, Findings, Scanner};
pub use secrets::Secrets;
pub use store::{Key, Store};
pub use tpm::Tpm;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;
use std::time::{Duration, Instant};

/// How long any one thing may take. Only a hang gets near it, even on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(600);

/// A path in the checkout.
pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

/// The first block of commands under a heading of the manual.
pub fn recipe(page: &str, heading: &str) -> String {
    let text = std::fs::read_to_string(checkout(&format!("docs/{page}.md"))).unwrap();
    let (_, section) = text.split_once(&format!("# {heading}\n")).expect(heading);
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0.into()
}

/// `tests/vm/run`, with all that it boots built once for this process.
pub fn runner() -> Command {
    static BUILD: Once = Once::new();
    BUILD.call_once(|| {
        assert!(Command::new(checkout("tests/vm/build")).status().unwrap().success());
    });
    let mut command = Command::new(checkout("tests/vm/run"));
    command.arg("--no-build");
    command
}

/// Asks `poll` every few milliseconds until it has an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = poll() {
            return answer;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(fastrand::u64(2..20)));
    }
}
