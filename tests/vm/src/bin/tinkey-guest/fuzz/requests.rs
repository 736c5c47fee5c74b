//! Malformed imports, generations and private operations.

use super::{refused, Fuzzer, CANARY};
use libc::EFAULT;
use tinkey_abi::errno::*;
use tinkey_abi::operation::{GENERATE, IMPORT, RSA_DECRYPT, RSA_PRIVATE, RSA_SIGN};
use tinkey_abi::{self as abi, Request, IOC_REQUEST, MAX_INPUT, MAX_KEY, MAX_OUTPUT};
use tinkey_vm::device::{address, request};

const LONGEST_OUTPUT: usize = abi::MAX_MLDSA_SIGNATURE;

/// The errors for a request that is unsound in some unknown way.
pub(super) const ANY: &[i32] = &[
    EPROTO,
    EINVAL,
    EFAULT,
    EOPNOTSUPP,
    EBADMSG,
    EDOM,
    EOVERFLOW,
    EKEYREJECTED,
    EMEDIUMTYPE,
    ENOKEY,
    EUSERS,
    EKEYEXPIRED,
    ENOMSG,
];

impl Fuzzer<'_> {
    /// Sends a request once `spoil` has changed it and named the errors that are due. Checks that
    /// nothing was written.
    #[track_caller]
    pub(super) fn send(
        &mut self,
        (operation, key, input): (u32, &[u8], &[u8]),
        spoil: impl FnOnce(&mut Self, &mut Request) -> &'static [i32],
    ) {
        let mut output = [CANARY; LONGEST_OUTPUT];
        let mut request = request(operation, key, input, &mut output);
        let errors = spoil(self, &mut request);
        refused(self.call(IOC_REQUEST, address(&request)), errors, (request, key, input));
        assert!(output == [CANARY; LONGEST_OUTPUT], "{request:x?} failed, and wrote output");
    }

    /// [`Self::send`] for the sample's private operation.
    #[track_caller]
    fn send_sample(&mut self, spoil: impl FnOnce(&mut Self, &mut Request) -> &'static [i32]) {
        let sample = self.sample;
        self.send((RSA_PRIVATE, &sample.key, &sample.input), spoil);
    }

    fn spoil_a_field(&mut self, request: &mut Request) -> &'static [i32] {
        let (key_len, input_len) = (self.sample.key.len(), self.sample.input.len());
        match self.random.u32(..8) {
            0 => {
                request.version = self.other_than(abi::VERSION);
                &[EPROTO]
            }
            1 => {
                request.reserved = 1 << self.random.u32(..64);
                &[EINVAL]
            }
            2 => {
                request.backend = self.other_than(abi::backend::REGISTER);
                &[EOPNOTSUPP]
            }
            3 => {
                let other = self.other_than(RSA_PRIVATE);
                // These two take the same key and input.
                request.operation =
                    if [RSA_SIGN, RSA_DECRYPT].contains(&other) { !other } else { other };
                &[EOPNOTSUPP, EINVAL, EMEDIUMTYPE]
            }
            // A longer buffer may run past the end of the heap.
            4 => {
                request.key_len = self.other_than(key_len as u32);
                if request.key_len as usize > MAX_KEY {
                    &[EINVAL]
                } else {
                    &[EBADMSG, EFAULT]
                }
            }
            5 => {
                request.input_len = self.other_than(input_len as u32);
                if request.input_len as usize > MAX_INPUT {
                    &[EINVAL]
                } else {
                    &[EDOM, EFAULT]
                }
            }
            6 => {
                request.key = self.bad_address(key_len);
                &[EFAULT]
            }
            7 => {
                request.input = self.bad_address(input_len);
                &[EFAULT]
            }
            8.. => unreachable!("no such choice"),
        }
    }

    pub(super) fn bad_field(&mut self) {
        self.send_sample(Self::spoil_a_field);
    }

    pub(super) fn many_bad_fields(&mut self) {
        self.send_sample(|fuzzer, request| {
            for _ in 0..fuzzer.random.u32(2..5) {
                fuzzer.spoil_a_field(request);
            }
            request.output_len = fuzzer.other_than(0).min(MAX_OUTPUT as u32);
            request.progress = fuzzer.bad_address(4);
            ANY
        });
    }

    /// Noise behind a sound header, or a public part of any size with no private part to match.
    pub(super) fn absurd_key(&mut self) {
        let sample = self.sample;
        let length = self.pick(&[0, 1, 127, 128, 129, 256, 511, 512, 513, 2000]);
        let claimed = if self.random.bool() { length } else { self.random.usize(..) };
        let exponent = self.pick(&[0, 1, 3, length, length + 1]);
        let public =
            [&claimed.to_le_bytes()[..2], &self.noise(length), &self.noise(exponent)].concat();
        let algorithm = self.pick(&[0, 1, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8, 255]);
        // No private part has an odd length.
        let private = self.random.usize(..700) * 2 + 1;
        let private = self.noise(private);
        if self.random.bool() {
            let key = [&[algorithm], &public[..]].concat();
            self.send((IMPORT, &key, &private[..private.len() % 64]), |_, _| {
                &[EINVAL, EOPNOTSUPP, ERANGE]
            });
        } else {
            let (header, length) = (&sample.key[..36], (public.len() as u16).to_le_bytes());
            let mut key = [header, &length, &public, &private].concat();
            key[7] = algorithm;
            self.send((RSA_PRIVATE, &key, &sample.input), |_, _| &[EINVAL, EOPNOTSUPP, EBADMSG]);
        }
    }

    pub(super) fn damaged_key(&mut self) {
        let (sample, mut key) = (self.sample, self.sample.key.clone());
        self.flip_a_bit(&mut key);
        let errors = &[EBADMSG, EOPNOTSUPP, EKEYREJECTED, EDOM, ENOKEY];
        self.send((RSA_PRIVATE, &key, &sample.input), |_, _| errors);
    }

    /// The modulus, or more.
    pub(super) fn bad_input(&mut self) {
        let sample = self.sample;
        let mut input = sample.key[40..][..sample.input.len()].to_vec();
        let start = self.random.usize(..=input.len());
        input[start..].iter_mut().for_each(|byte| *byte |= self.random.u8(..));
        self.send((RSA_PRIVATE, &sample.key, &input), |_, _| &[EDOM]);
    }

    pub(super) fn bad_generation(&mut self) {
        let bits = self.pick(&[0, 1024, 2047, 2049, 3071, 4097, 8192, u16::MAX]);
        let key = [self.pick(&[0, 1, 1, 1, 2, 255]), 0];
        let input = u32::from(bits).to_le_bytes();
        let (key, input) =
            (&key[..self.pick(&[0, 1, 1, 2])], &input[..self.pick(&[0, 1, 2, 2, 4])]);
        self.send((GENERATE, key, input), |_, _| &[EINVAL, EOPNOTSUPP]);
    }

    pub(super) fn bad_output(&mut self) {
        let length = self.sample.result.len();
        self.send_sample(|fuzzer, request| {
            request.output_len = fuzzer.random.u32(..length as u32);
            &[EOVERFLOW, ENOKEY]
        });
        self.send_sample(|fuzzer, request| {
            let nowhere = fuzzer.bad_address(length);
            request.output = fuzzer.pick(&[nowhere, nowhere, fuzzer.pages.read_only()]);
            &[EFAULT, ENOKEY]
        });
    }

    /// A private part of the right length, with one wrong bit or with numbers such as 0 and 2^n - 1.
    pub(super) fn inconsistent_import(&mut self) {
        let mut private = self.sample.private.clone();
        let width = private.len() / 5;
        if self.random.bool() {
            self.flip_a_bit(&mut private);
        } else {
            let number = self.noise(width);
            private[width * self.random.usize(..5)..][..width].copy_from_slice(&number);
        }
        self.send((IMPORT, &self.sample.public(), &private), |_, _| &[EILSEQ, ENOKEY]);
    }

    /// Accounts for every byte of output: a key that the device wrapped is authenticated on use.
    pub(super) fn sound_requests(&mut self) {
        self.sound_status();
        let sample = self.sample;
        let Some(key) = self.send_sound(IMPORT, &sample.public(), &sample.private) else { return };
        assert_eq!(
            (key[6], key.len()),
            (1, 37 + sample.public().len() + sample.private.len() + 16)
        );
        if let Some(result) = self.send_sound(RSA_PRIVATE, &key, &sample.input) {
            assert_eq!(result, sample.result);
        }
    }

    /// The output, or `None` if the device was locked.
    pub(super) fn send_sound(
        &mut self,
        operation: u32,
        key: &[u8],
        input: &[u8],
    ) -> Option<Vec<u8>> {
        let mut output = [CANARY; 2 * MAX_OUTPUT];
        let request = request(operation, key, input, &mut output);
        let outcome = self.call(IOC_REQUEST, address(&request));
        assert!(matches!(outcome, Ok(_) | Err(ENOKEY)), "{outcome:?} for {request:x?}");
        let (written, rest) = output.split_at(outcome.unwrap_or(0));
        assert!(rest.iter().all(|&byte| byte == CANARY), "{request:x?} wrote past its output");
        outcome.ok().map(|_| written.into())
    }
}
