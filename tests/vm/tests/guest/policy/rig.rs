//! An unlocked guest that has the copker backend, and ways to call its device as any user.

use serde_json::Value;
use tinkey_abi::backend::{COPKER, REGISTER};
use tinkey_abi::operation::{ECDSA_SIGN, GENERATE_WITH_POLICY};
use tinkey_vm::{Guest, Store};

pub type Outcome = Result<Vec<u8>, i32>;

pub const P256: u8 = 3;
pub const NEVER: u64 = u64::MAX;
/// The user 1001, who is in no group but its own and `tinkey`.
pub const USER: &str = "setpriv --reuid 1001 --regid 1001 --groups tinkey";
pub const ROOT: &str = "";

pub struct Rig {
    pub guest: Guest,
    pub store: Store,
}

impl Rig {
    pub fn boot() -> Self {
        let options = Guest::options().smp(1).memory(256).qemu(&["-cpu", "max,-vaes,-hypervisor"]);
        let guest = options.no_kunit().no_module().boot();
        guest.run("load-module copker=1").ok();
        guest.allow_user_namespaces();
        let store = Store::create(&guest, "store");
        guest.unlock(&store);
        Self { guest, store }
    }

    /// Runs the CLI as root, on the store.
    #[track_caller]
    pub fn tinkey(&self, arguments: &str) -> tinkey_vm::Output {
        let passphrase = self.store.passphrase();
        self.guest
            .run(&format!("echo {passphrase} | {} --passphrase-file - {arguments}", self.store))
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_slice(&self.tinkey(&format!("{arguments} --json")).bytes()).unwrap()
    }

    /// Sends one request `times` times, under the command prefix `who`.
    #[track_caller]
    pub fn repeat(
        &self,
        who: &str,
        [operation, backend, times]: [u32; 3],
        key: &[u8],
        input: &[u8],
    ) -> Outcome {
        let file = format!("call-{}", fastrand::u64(..));
        self.guest.write(&file, serde_json::to_vec(&(key, input)).unwrap());
        let script = format!("{who} tinkey-guest call {operation} {backend} {times} <{file}");
        serde_json::from_slice(&self.guest.run(&script).bytes()).unwrap()
    }

    #[track_caller]
    pub fn call(&self, who: &str, operation: u32, key: &[u8], input: &[u8]) -> Outcome {
        self.repeat(who, [operation, REGISTER, 1], key, input)
    }

    /// The error number or zero, which must be the same on each backend.
    #[track_caller]
    pub fn verdict(&self, who: &str, operation: u32, key: &[u8], input: &[u8]) -> i32 {
        let [first, second] =
            [REGISTER, COPKER].map(|backend| self.repeat(who, [operation, backend, 1], key, input));
        assert_eq!(first.as_ref().err(), second.as_ref().err());
        first.err().unwrap_or(0)
    }

    #[track_caller]
    pub fn signs(&self, who: &str, key: &[u8]) -> i32 {
        self.verdict(who, ECDSA_SIGN, key, &[1; 32])
    }

    /// Has the user generate a key of this algorithm.
    #[track_caller]
    pub fn generate(&self, algorithm: u8, policy: Vec<u8>) -> Vec<u8> {
        self.call(USER, GENERATE_WITH_POLICY, &[policy, vec![algorithm]].concat(), &[]).unwrap()
    }
}

/// The public key in a wrapped key on P-256.
pub fn point(key: &[u8]) -> &[u8] {
    &key[38..][..65]
}
