//! Malformed rewraps. The sound one moves the sample's key to the master key that it has already.

use super::{refused, Fuzzer, CANARY};
use libc::EFAULT;
use tinkey_abi::errno::*;
use tinkey_abi::operation::RSA_PRIVATE;
use tinkey_abi::{self as abi, Rewrap, IOC_REWRAP, MAX_KEY, MAX_OUTPUT};
use tinkey_vm::device::{self, address};

impl Fuzzer<'_> {
    fn rewrap(&self, output: &mut [u8]) -> Rewrap {
        let sample = self.sample;
        device::rewrap(&sample.key, [&sample.master_key; 2], sample.unlock().vault, output)
    }

    /// Sends a rewrap once `spoil` has changed it and named the errors that are due. Checks that
    /// nothing was written.
    #[track_caller]
    fn send_rewrap(&mut self, spoil: impl FnOnce(&mut Self, &mut Rewrap) -> &'static [i32]) {
        let mut output = [CANARY; MAX_OUTPUT];
        let mut rewrap = self.rewrap(&mut output);
        let errors = spoil(self, &mut rewrap);
        refused(self.call(IOC_REWRAP, address(&rewrap)), errors, rewrap);
        assert!(output == [CANARY; MAX_OUTPUT], "{rewrap:x?} failed, and wrote output");
    }

    pub(super) fn bad_rewrap(&mut self) {
        let (key_len, mut proof) = (self.sample.key.len(), self.sample.master_key.clone());
        self.flip_a_bit(&mut proof);
        self.send_rewrap(|fuzzer, rewrap| match fuzzer.random.u32(..8) {
            0 => {
                rewrap.version = fuzzer.other_than(abi::VERSION);
                &[EPROTO]
            }
            1 => {
                rewrap.reserved = 1 << fuzzer.random.u32(..64);
                &[EINVAL]
            }
            2 => {
                rewrap.backend = fuzzer.other_than(abi::backend::REGISTER);
                &[EOPNOTSUPP]
            }
            // A longer buffer may run past the end of the heap.
            3 => {
                rewrap.key_len = fuzzer.other_than(key_len as u32);
                if rewrap.key_len as usize > MAX_KEY {
                    &[EINVAL]
                } else {
                    &[EBADMSG, EFAULT]
                }
            }
            4 => {
                rewrap.key = fuzzer.bad_address(key_len);
                &[EFAULT]
            }
            5 => {
                rewrap.master_key = fuzzer.bad_address(32);
                &[EFAULT]
            }
            6 => {
                rewrap.new_master_key = fuzzer.bad_address(32);
                &[EFAULT]
            }
            7 => {
                rewrap.master_key = address(&proof[..]);
                &[EACCES, ENOKEY]
            }
            8.. => unreachable!("no such choice"),
        });
    }

    /// Those that come only once the proof has passed.
    pub(super) fn late_refusals_of_rewraps(&mut self) {
        let mut key = self.sample.key.clone();
        self.flip_a_bit(&mut key);
        self.send_rewrap(|_, rewrap| {
            rewrap.key = address(&key[..]);
            &[EBADMSG, EOPNOTSUPP, EKEYREJECTED, ENOKEY]
        });
        self.send_rewrap(|fuzzer, rewrap| {
            fuzzer.flip_a_bit(&mut rewrap.new_vault);
            &[EINVAL, ENOKEY]
        });
        self.send_rewrap(|fuzzer, rewrap| {
            rewrap.output_len = fuzzer.random.u32(..key.len() as u32);
            &[EOVERFLOW, ENOKEY]
        });
        self.send_rewrap(|fuzzer, rewrap| {
            let nowhere = fuzzer.bad_address(key.len());
            rewrap.output = fuzzer.pick(&[nowhere, fuzzer.pages.read_only()]);
            &[EFAULT, ENOKEY]
        });
    }

    /// Accounts for every byte of output: the result is authenticated on use.
    pub(super) fn sound_rewrap(&mut self) {
        let (sample, mut output) = (self.sample, [CANARY; 2 * MAX_OUTPUT]);
        let rewrap = self.rewrap(&mut output);
        let outcome = self.call(IOC_REWRAP, address(&rewrap));
        assert!([Ok(sample.key.len()), Err(ENOKEY)].contains(&outcome), "{outcome:?}");
        let (key, rest) = output.split_at(outcome.unwrap_or(0));
        assert!(rest.iter().all(|&byte| byte == CANARY), "{rewrap:x?} wrote past its output");
        if outcome.is_ok() {
            let result = self.send_sound(RSA_PRIVATE, key, &sample.input);
            assert!(result.is_none_or(|result| result == sample.result));
        }
    }
}
