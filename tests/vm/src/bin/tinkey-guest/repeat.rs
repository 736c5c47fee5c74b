//! One request, over and over, so that a CPU is nearly always in a slice.
//!
//! Each function takes the files `key` and `input`, and runs until the file `stop` exists.

use std::fs;
use std::hint::black_box;
use std::io::{stdout, Write};
use tinkey_abi::operation::IMPORT;
use tinkey_vm::device::Device;

/// Prints each output that differs from the one before.
pub fn repeat(operation: u32) {
    let ([key, input], mut last) = (files(), Vec::new());
    for output in outputs(operation, &key, &input) {
        if output != last {
            stdout().write_all(&output).unwrap();
            last = output;
        }
    }
}

/// Prints only the last output. Long ones that all differ would hold up the serial line.
pub fn last(operation: u32) {
    let [key, input] = files();
    stdout().write_all(&outputs(operation, &key, &input).last().unwrap()).unwrap();
}

/// As [`last`], for an import. The file has the complement of the private part, and this program
/// leaves no copy of the part itself.
pub fn import() {
    let [key, mut input] = files();
    input.iter_mut().for_each(|byte| *byte = black_box(!*byte));
    let last = outputs(IMPORT, &key, &input).last();
    input.fill(0);
    black_box(&input);
    stdout().write_all(&last.unwrap()).unwrap();
}

fn files() -> [Vec<u8>; 2] {
    ["key", "input"].map(|name| fs::read(name).unwrap())
}

fn outputs<'a>(
    operation: u32,
    key: &'a [u8],
    input: &'a [u8],
) -> impl Iterator<Item = Vec<u8>> + 'a {
    let device = Device::open();
    let perform = move || device.perform(operation, key, input).unwrap();
    std::iter::from_fn(move || (!fs::exists("stop").unwrap()).then(&perform))
}
