//! Many threads that sign at once, through one descriptor.

use std::sync::Barrier;
use std::{fs, thread};
use tinkey_vm::device::Device;

/// Each thread takes an entry of the JSON file `cases`: a key, an input and the right result, or none
/// if that is random. It signs until the file `stop` exists, and at least once. Prints the number of
/// signatures.
pub fn sign(threads: usize, operation: u32) {
    let cases: Vec<[Vec<u8>; 3]> = serde_json::from_slice(&fs::read("cases").unwrap()).unwrap();
    let (device, start) = (Device::open(), Barrier::new(threads));
    let work = |[key, input, result]: &[Vec<u8>; 3]| {
        start.wait();
        let mut count = 0;
        while count == 0 || !fs::exists("stop").unwrap() {
            let output = device.perform(operation, key, input).unwrap();
            assert!(result.is_empty() || output == *result, "{output:x?} is not {result:x?}");
            count += 1;
        }
        count
    };
    let count: usize = thread::scope(|scope| {
        let threads: Vec<_> =
            cases[..threads].iter().map(|case| scope.spawn(|| work(case))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    println!("{count}");
}
