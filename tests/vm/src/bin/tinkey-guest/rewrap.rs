//! One rewrap, without the unlock that the CLI sends first.

use std::fs;
use tinkey_abi::{IOC_REWRAP, MAX_OUTPUT};
use tinkey_vm::device::{self, address, Device};

/// Takes the files `proof`, `key`, `new-master-key` and `new-vault`, and prints the outcome as JSON.
pub fn rewrap(proof: &str) {
    let [proof, key, new, vault] =
        [proof, "key", "new-master-key", "new-vault"].map(|name| fs::read(name).unwrap());
    let mut output = [0; MAX_OUTPUT];
    let rewrap = device::rewrap(&key, [&proof, &new], vault.try_into().unwrap(), &mut output);
    // SAFETY: only `output` is written.
    let outcome = unsafe { Device::open().ioctl(IOC_REWRAP, address(&rewrap)) };
    println!("{}", serde_json::json!(outcome.map(|length| &output[..length])));
}
