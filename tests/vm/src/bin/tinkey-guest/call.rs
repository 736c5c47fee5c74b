//! Single ioctls, for tests of what the module refuses to a program that bypasses the client.

use std::fs;
use std::io::stdin;
use tinkey_abi::{self as abi, IOC_REVOKE};
use tinkey_vm::device::{address, request, Device};

/// Takes a key and an input as JSON, sends the request `times` times, and prints the last outcome.
pub fn call(operation: u32, backend: u32, times: u32) {
    let (key, input): (Vec<u8>, Vec<u8>) = serde_json::from_reader(stdin().lock()).unwrap();
    let device = Device::open();
    let outcomes = (0..times).map(|_| device.perform_on(backend, operation, &key, &input));
    println!("{}", serde_json::json!(outcomes.reduce(|_, last| last)));
}

/// Revokes `count` made-up keys, spread over all fingerprints, and prints the error number or zero.
pub fn revoke(count: u32) {
    let step = u128::MAX / u128::from(count);
    let keys: Vec<_> = (0..count).map(|index| (u128::from(index) * step).to_be_bytes()).collect();
    let list = abi::Revocations {
        version: abi::VERSION,
        count,
        fingerprints: address(&keys[..]),
        reserved: 0,
    };
    // SAFETY: this command writes nothing.
    println!("{}", unsafe { Device::open().ioctl(IOC_REVOKE, address(&list)) }.err().unwrap_or(0));
}

/// Sends the files `key` and `input` with an address that cannot take the output, which so stays in the kernel.
pub fn undelivered(operation: u32) {
    let [key, input] = ["key", "input"].map(|name| fs::read(name).unwrap());
    let request = abi::Request {
        output: 8,
        output_len: input.len() as u32,
        ..request(operation, &key, &input, &mut [])
    };
    // SAFETY: the first page is not mapped.
    let outcome = unsafe { Device::open().ioctl(abi::IOC_REQUEST, address(&request)) };
    assert_eq!(outcome, Err(libc::EFAULT));
}
