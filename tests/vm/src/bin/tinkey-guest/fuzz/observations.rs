//! Malformed observations. The sound one measures the sample's request.

use super::{refused, Fuzzer, CANARY};
use libc::EFAULT;
use tinkey_abi::errno::{EINVAL, ENOKEY, EOPNOTSUPP, EPROTO};
use tinkey_abi::operation::RSA_PRIVATE;
use tinkey_abi::{self as abi, Observation, Readings, Request, IOC_OBSERVE, MAX_OUTPUT};
use tinkey_vm::device::{self, address};

fn observation_of(request: &Request) -> Observation {
    Observation { version: abi::VERSION, request: address(request), ..Default::default() }
}

impl Fuzzer<'_> {
    pub(super) fn bad_observation(&mut self) {
        let mut output = [CANARY; MAX_OUTPUT];
        let request =
            device::request(RSA_PRIVATE, &self.sample.key, &self.sample.input, &mut output);
        let mut observation = observation_of(&request);
        let of_another_version = Request { version: self.other_than(abi::VERSION), ..request };
        let error = match self.random.u32(..7) {
            0 => {
                observation.version = self.other_than(abi::VERSION);
                EPROTO
            }
            1 => {
                observation.reserved = self.other_than(0);
                EINVAL
            }
            2 => {
                observation.readings.commits = self.other_than(0);
                EINVAL
            }
            // The guest has no higher path.
            3 => {
                observation.cpu_path = self.other_than(abi::cpu_path::BASELINE);
                EOPNOTSUPP
            }
            // Nor has it more than eight CPUs.
            4 => {
                observation.reader_cpu = self.other_than(0).max(8);
                EINVAL
            }
            5 => {
                observation.request = self.bad_address(size_of::<Request>());
                EFAULT
            }
            6 => {
                observation.request = address(&of_another_version);
                EPROTO
            }
            7.. => unreachable!("no such choice"),
        };
        let sent = observation.readings;
        refused(self.call(IOC_OBSERVE, address(&raw mut observation)), &[error], observation);
        assert!(output == [CANARY; MAX_OUTPUT] && observation.readings == sent, "{observation:x?}");
    }

    pub(super) fn sound_observation(&mut self) {
        let mut output = [CANARY; MAX_OUTPUT];
        let request =
            device::request(RSA_PRIVATE, &self.sample.key, &self.sample.input, &mut output);
        let mut observation = observation_of(&request);
        let outcome = self.call(IOC_OBSERVE, address(&raw mut observation));
        let Ok(length) = outcome else { return refused(outcome, &[ENOKEY], observation) };
        assert_eq!(output[..length], self.sample.result);
        assert!(output[length..].iter().all(|&byte| byte == CANARY));
        let Readings { slices, longest_slice, secret_begin, secret_end, .. } = observation.readings;
        let of_slices =
            Readings { slices, longest_slice, secret_begin, secret_end, ..Default::default() };
        assert!(slices > 1 && secret_begin < secret_end && observation.readings == of_slices);
    }
}
