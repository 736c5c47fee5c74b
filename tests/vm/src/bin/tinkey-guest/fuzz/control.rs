//! Malformed commands, status requests and unlocks.

use super::{refused, Fuzzer, CANARY};
use libc::{EFAULT, ENOTTY};
use tinkey_abi::errno::{EINVAL, EKEYREVOKED, EPROTO};
use tinkey_abi::{self as abi, IOC_LOCK, IOC_REQUEST, IOC_REWRAP, IOC_STATUS, IOC_UNLOCK};
use tinkey_vm::device::address;

impl Fuzzer<'_> {
    /// A known command with another direction, size or number, or with an argument out of reach.
    pub(super) fn bad_command(&mut self) {
        let known = [
            IOC_STATUS,
            IOC_UNLOCK,
            IOC_REQUEST,
            IOC_REWRAP,
            abi::IOC_OBSERVE,
            abi::IOC_REVOKE,
            abi::IOC_UNLOCK_STORE,
            abi::IOC_COUNTERS,
            abi::IOC_CHALLENGE,
            abi::IOC_ANSWER,
            IOC_LOCK,
            abi::IOC_CPU_PATH,
            abi::IOC_BREAKPOINT_USER,
        ];
        let bit = self.random.u32(..32);
        let (command, argument) = (self.pick(&known) ^ 1 << bit, self.bad_address(24));
        // The kernel itself answers commands of other types.
        if known.contains(&command) || (8..16).contains(&bit) {
            let command = self.pick(&known[..10]);
            refused(self.call(command, argument), &[EFAULT], (command, argument));
        } else {
            refused(self.call(command, argument), &[ENOTTY], command);
        }
    }

    pub(super) fn bad_status(&mut self) {
        let mut status = abi::Status { version: abi::VERSION, ..Default::default() };
        let error = if self.random.bool() {
            status.version = self.other_than(abi::VERSION);
            EPROTO
        } else {
            status.reserved[0] = 1 << self.random.u32(..64);
            EINVAL
        };
        refused(self.call(IOC_STATUS, address(&raw mut status)), &[error], status);
    }

    /// Accounts for every byte of a status, and for those that follow it.
    pub(super) fn sound_status(&mut self) {
        #[repr(C)]
        struct Guarded(abi::Status, [u8; 64]);
        let status = abi::Status { version: abi::VERSION, ..Default::default() };
        let mut guarded = Guarded(status, [CANARY; 64]);
        assert_eq!(self.call(IOC_STATUS, address(&raw mut guarded)), Ok(0));
        let Guarded(status, guard) = guarded;
        let state = (status.unlocked, status.vault);
        let sound = [(0, [0; 16]), (1, self.sample.unlock().vault)].contains(&state)
            && status.version == abi::VERSION
            && (1..=8).contains(&status.cpus_online)
            && status.cpus_with_key == status.unlocked * status.cpus_online
            && status.protections < abi::protection::SHALLOW_IDLE << 1
            && status.backends == 1 << abi::backend::REGISTER
            && (status.abandoned_slices, status.reserved, guard) == (0, [0], [CANARY; 64]);
        assert!(sound, "{status:x?}");
    }

    pub(super) fn bad_unlock(&mut self) {
        let mut unlock = self.sample.unlock();
        let error = match self.random.u32(..5) {
            0 | 1 => {
                unlock.version = self.other_than(abi::VERSION);
                EPROTO
            }
            2 | 3 => {
                unlock.reserved = self.other_than(0);
                EINVAL
            }
            4 => {
                unlock.master_key = self.bad_address(32);
                EFAULT
            }
            5.. => unreachable!("no such choice"),
        };
        refused(self.call(IOC_UNLOCK, address(&unlock)), &[error], unlock);
    }

    /// Leaves the device as it found it, unless the other thread comes between.
    pub(super) fn wrong_master_key(&mut self) {
        let mut status = abi::Status { version: abi::VERSION, ..Default::default() };
        assert_eq!(self.call(IOC_STATUS, address(&raw mut status)), Ok(0));
        let mut unlock = self.sample.unlock();
        self.flip_a_bit(&mut unlock.vault);
        refused(self.call(IOC_UNLOCK, address(&unlock)), &[EKEYREVOKED], unlock);
        if status.unlocked == 1 {
            assert_eq!(self.call(IOC_UNLOCK, address(&self.sample.unlock())), Ok(0));
        }
    }
}
