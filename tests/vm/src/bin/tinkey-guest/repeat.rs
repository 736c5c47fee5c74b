//! One request, over and over, so that a CPU is nearly always in a slice.

use std::fs;
use std::io::{stdout, Write};
use tinkey_vm::device::Device;

/// Takes the files `key` and `input`, and prints each output that differs from the one before.
/// It runs until the file `stop` exists.
pub fn repeat(operation: u32) {
    let [key, input] = ["key", "input"].map(|name| fs::read(name).unwrap());
    let (device, mut last) = (Device::open(), Vec::new());
    while !fs::exists("stop").unwrap() {
        let output = device.perform(operation, &key, &input).unwrap();
        if output != last {
            stdout().write_all(&output).unwrap();
            last = output;
        }
    }
}
