//! Requests whose memory another thread changes during the call.

use super::{refused, requests::ANY, Fuzzer, CANARY};
use std::mem::{offset_of, transmute};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::Barrier;
use std::thread;
use tinkey_abi::operation::RSA_PRIVATE;
use tinkey_abi::{Request, IOC_REQUEST, MAX_OUTPUT};
use tinkey_vm::device::{address, request};

const CALLS: usize = 20;

impl Fuzzer<'_> {
    /// Some bytes flicker between their right value and one that spoils the request. A kernel that
    /// read one twice could pass the first and use the second. So each call must be refused, or give
    /// the sample's result.
    pub(super) fn changing_buffers(&mut self) {
        let shared = |bytes: &[u8]| bytes.iter().copied().map(AtomicU8::new).collect::<Vec<_>>();
        let sample = self.sample;
        let (key, input) = (shared(&sample.key), shared(&sample.input));
        let output = shared(&[CANARY; MAX_OUTPUT]);
        let request = Request {
            key: address(&key[..]),
            input: address(&input[..]),
            output: address(&output[..]),
            output_len: MAX_OUTPUT as u32,
            ..request(RSA_PRIVATE, &sample.key, &sample.input, &mut [])
        };
        // SAFETY: a `Request` is integers without padding.
        let request = shared(&unsafe { transmute::<Request, [u8; size_of::<Request>()]>(request) });
        let fields = [
            offset_of!(Request, key_len) + 2,
            offset_of!(Request, input_len) + 2,
            offset_of!(Request, key) + 7,
        ];
        // The sample's input starts with a zero, so its complement is out of range.
        let flickering =
            [&request[self.pick(&fields)], &key[self.random.usize(..key.len())], &input[0]];

        let (done, started) = (AtomicBool::new(false), Barrier::new(2));
        let outcomes: Vec<_> = thread::scope(|scope| {
            let mut random = self.random.fork();
            let (done, started) = (&done, &started);
            scope.spawn(move || {
                started.wait();
                while !done.load(Relaxed) {
                    flickering[random.usize(..flickering.len())].fetch_xor(0xff, Relaxed);
                }
            });
            started.wait();
            let mut call = || {
                let outcome = self.call(IOC_REQUEST, address(&request[..]));
                (outcome, output.iter().map(|byte| byte.swap(CANARY, Relaxed)).collect::<Vec<_>>())
            };
            let outcomes = std::iter::repeat_with(&mut call).take(CALLS).collect();
            done.store(true, Relaxed);
            outcomes
        });
        for (outcome, output) in outcomes {
            let (written, rest) = output.split_at(outcome.unwrap_or(0));
            assert!(rest.iter().all(|&byte| byte == CANARY));
            match outcome {
                Ok(_) => assert_eq!(written, sample.result),
                Err(_) => refused(outcome, ANY, "changing buffers"),
            }
        }
    }
}
