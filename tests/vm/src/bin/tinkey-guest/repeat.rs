//! One request, over and over, so that a CPU is nearly always in a slice.

use std::fs;
use std::io::{stdout, Write};
use tinkey_vm::device::Device;

/// Takes the files `key` and `input`, and prints each output. It runs until the file `stop` exists.
pub fn repeat(operation: u32) {
    let [key, input] = ["key", "input"].map(|name| fs::read(name).unwrap());
    let device = Device::open();
    while !fs::exists("stop").unwrap() {
        stdout().write_all(&device.perform(operation, &key, &input).unwrap()).unwrap();
    }
}
