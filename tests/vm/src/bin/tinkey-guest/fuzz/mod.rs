//! A seeded fuzzer of the ioctls. It breaks one thing at a time in a request that would succeed, so
//! that it knows the right error, and then several at once. Another thread locks and unlocks.

mod changing;
mod control;
mod lattices;
mod observations;
mod pages;
mod policies;
mod requests;
mod rewraps;
mod slots;

use fastrand::Rng;
use pages::Pages;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::mpsc::{channel, RecvTimeoutError::Timeout};
use std::time::Duration;
use std::{fs, thread};
use tinkey_abi::{self as abi, errno, operation};
use tinkey_vm::device::{address, Device, Outcome};

/// What output buffers hold before a call.
const CANARY: u8 = 0xc3;

/// Things that the device accepts. The host leaves them in the JSON file `sample`.
struct Sample {
    master_key: Vec<u8>,
    key: Vec<u8>,
    private: Vec<u8>,
    input: Vec<u8>,
    result: Vec<u8>,
    lattices: Vec<lattices::Key>,
}

impl Sample {
    fn read() -> Self {
        let [master_key, key, private, input, result]: [Vec<u8>; 5] =
            serde_json::from_slice(&fs::read("sample").unwrap()).unwrap();
        Self { master_key, key, private, input, result, lattices: lattices::Key::read_all() }
    }

    /// The algorithm and the public part, as an import takes them.
    fn public(&self) -> Vec<u8> {
        let length = u16::from_le_bytes([self.key[36], self.key[37]]);
        [&self.key[7..8], &self.key[38..][..length.into()]].concat()
    }

    fn unlock(&self) -> abi::Unlock {
        abi::Unlock {
            version: abi::VERSION,
            reserved: 0,
            master_key: address(&self.master_key[..]),
            vault: self.key[8..24].try_into().unwrap(),
        }
    }
}

struct Fuzzer<'a> {
    device: &'a Device,
    sample: &'a Sample,
    random: Rng,
    pages: Pages,
    /// How often each error number came back, with 0 for success.
    tally: BTreeMap<i32, u64>,
}

/// Sends at least `count` malformed requests, and prints the tally and the number of locks as JSON.
pub fn fuzz(seed: u64, count: u64) {
    let (device, sample) = (&Device::open(), &Sample::read());
    let unlock = || {
        // SAFETY: this command writes nothing.
        assert_eq!(unsafe { device.ioctl(abi::IOC_UNLOCK, address(&sample.unlock())) }, Ok(0));
    };
    let (random, pages) = (Rng::with_seed(seed), Pages::new());
    let mut fuzzer = Fuzzer { device, sample, random, pages, tally: BTreeMap::new() };

    // Undisturbed at first, so that every kind of request is sure to meet both states.
    fuzzer.round(100, 1);
    unlock();
    fuzzer.round(500, 4);
    sample.lattices.iter().for_each(|key| fuzzer.sound_lattice_requests(key));

    let (running, stopped) = channel::<()>();
    let mut random = fuzzer.random.fork();
    let locks = thread::scope(|scope| {
        let racer = scope.spawn(move || {
            let mut pause = |most| stopped.recv_timeout(Duration::from_millis(random.u64(..most)));
            let mut locks = 0;
            while locks == 0 || pause(200) == Err(Timeout) {
                // SAFETY: this command takes no argument.
                assert_eq!(unsafe { device.ioctl(abi::IOC_LOCK, 0) }, Ok(0));
                let _ = pause(20);
                unlock();
                locks += 1;
            }
            locks
        });
        while fuzzer.refusals() < count {
            fuzzer.round(5000, 1);
        }
        drop(running);
        racer.join().unwrap()
    });

    unlock();
    let result = device.perform(operation::RSA_PRIVATE, &sample.key, &sample.input);
    assert_eq!(result.as_ref(), Ok(&sample.result));
    println!("{}", serde_json::json!([fuzzer.tally, locks]));
}

impl Fuzzer<'_> {
    /// Sends `cheap` requests that are refused before any arithmetic, and `costly` of each other kind.
    fn round(&mut self, cheap: u32, costly: u32) {
        for _ in 0..cheap {
            match self.random.u32(..136) {
                0..4 => self.bad_observation(),
                4..25 => self.bad_field(),
                25..39 => self.many_bad_fields(),
                39..45 => self.bad_rewrap(),
                45..55 => self.absurd_key(),
                55..57 => self.damaged_key(),
                57..67 => self.bad_input(),
                67..77 => self.bad_generation(),
                77..85 => self.bad_status(),
                85..93 => self.bad_unlock(),
                93..100 => self.bad_command(),
                100..108 => self.bad_policy(),
                108..112 => self.forged_terms(),
                112..118 => self.bad_purpose(),
                118..123 => self.bad_list(),
                123..125 => self.bad_counters(),
                125..128 => self.bad_challenge(),
                128..131 => self.bad_answer(),
                131..136 => self.bad_lattice_request(),
                136.. => unreachable!("no such choice"),
            }
        }
        for _ in 0..costly {
            self.bad_output();
            self.inconsistent_import();
            self.changing_buffers();
            self.wrong_master_key();
            self.sound_requests();
            self.late_refusals_of_rewraps();
            self.sound_policies();
            self.sound_rewrap();
            self.sound_observation();
            self.late_refusal_of_a_lattice_request();
            let key = self.lattice_key();
            self.sound_lattice_requests(key);
        }
    }

    fn refusals(&self) -> u64 {
        let malformed = |error: i32| error != 0 && error != errno::ENOKEY;
        self.tally.iter().filter(|(&error, _)| malformed(error)).map(|(_, count)| count).sum()
    }

    /// Calls the device with arguments whose writable addresses are the fuzzer's own buffers.
    fn call(&mut self, command: u32, argument: u64) -> Outcome {
        // SAFETY: every address that the fuzzer makes up is unwritable or lies in `self.pages`,
        // and the others are those of buffers that wait for the output.
        let outcome = unsafe { self.device.ioctl(command, argument) };
        *self.tally.entry(outcome.err().unwrap_or(0)).or_default() += 1;
        outcome
    }

    /// A number other than `right`, and often next to it or to a limit.
    fn other_than(&mut self, right: u32) -> u32 {
        let near = [right, 0, 4096, 1 << 16, 1 << 31, right + (1 << 16), self.random.u32(..)];
        let value = self.pick(&near).wrapping_add_signed(self.random.i32(-2..=2));
        if value == right {
            !right
        } else {
            value
        }
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn flip_a_bit(&mut self, bytes: &mut [u8]) {
        bytes[self.random.usize(..bytes.len())] ^= 1 << self.random.u8(..8);
    }

    fn noise(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![self.pick(&[0, 1, 0xff]); length];
        if self.random.bool() {
            self.random.fill(&mut bytes);
        }
        bytes
    }

    /// An address from which `length` bytes, two or more, cannot be read.
    fn bad_address(&mut self, length: usize) -> u64 {
        let straddling = self.pages.end() - self.random.u64(1..length as u64);
        let (last_of_user, kernel_text, direct_map) =
            ((1 << 47) - 1, 0xffff_ffff_8100_0000, 0xffff_8880_0010_0000);
        let fixed = [0, 1, last_of_user, 1 << 63, kernel_text, direct_map, u64::MAX];
        let fixed = self.pick(&fixed);
        self.pick(&[fixed, fixed, straddling, self.pages.end()])
    }
}

#[track_caller]
fn refused(outcome: Outcome, errors: &[i32], request: impl Debug) {
    let as_due = outcome.is_err_and(|error| errors.contains(&error));
    assert!(as_due, "{outcome:?} is none of {errors:?}, for {request:x?}");
}
