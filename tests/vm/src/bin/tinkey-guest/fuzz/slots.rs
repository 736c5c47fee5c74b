//! Malformed challenges and answers.

use super::{refused, Fuzzer};
use tinkey_abi::errno::{EINVAL, ENODATA, EPROTO};
use tinkey_abi::{self as abi, IOC_ANSWER, IOC_CHALLENGE, MAX_CHALLENGE_SECONDS};
use tinkey_vm::device::address;

impl Fuzzer<'_> {
    pub(super) fn bad_challenge(&mut self) {
        let mut challenge =
            abi::Challenge { version: abi::VERSION, seconds: 1, ..Default::default() };
        let error = match self.random.u32(..3) {
            0 => {
                challenge.version = self.other_than(abi::VERSION);
                EPROTO
            }
            1 => {
                challenge.seconds = self.pick(&[0, MAX_CHALLENGE_SECONDS + 1, u32::MAX]);
                EINVAL
            }
            2 => {
                self.flip_a_bit(&mut challenge.x);
                EINVAL
            }
            3.. => unreachable!("no such choice"),
        };
        refused(self.call(IOC_CHALLENGE, address(&raw mut challenge)), &[error], challenge);
    }

    pub(super) fn bad_answer(&mut self) {
        let revoked = abi::Revocations { version: abi::VERSION, ..Default::default() };
        let mut answer = abi::Answer { version: abi::VERSION, revoked, ..Default::default() };
        self.random.fill(&mut answer.point.x);
        let error = match self.random.u32(..4) {
            0 => {
                answer.version = self.other_than(abi::VERSION);
                EPROTO
            }
            1 => {
                answer.reserved = self.other_than(0);
                EINVAL
            }
            2 => {
                answer.revoked.version = self.other_than(abi::VERSION);
                EPROTO
            }
            3 => ENODATA,
            4.. => unreachable!("no such choice"),
        };
        refused(self.call(IOC_ANSWER, address(&answer)), &[error], answer);
    }
}
