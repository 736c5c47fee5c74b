//! Malformed policies, terms and lists of revoked keys, and requests that a rule forbids.

use super::{refused, Fuzzer, CANARY};
use libc::EFAULT;
use tinkey_abi::errno::*;
use tinkey_abi::operation::*;
use tinkey_abi::{self as abi, uses, IOC_COUNTERS, IOC_REVOKE, IOC_UNLOCK_STORE};
use tinkey_vm::device::{address, policy};

const P256: u8 = 3;

impl Fuzzer<'_> {
    /// A policy with one thing wrong, in each request that takes one.
    pub(super) fn bad_policy(&mut self) {
        let ids: Vec<_> = (0..self.random.u32(..=16)).collect();
        let (users, groups) = ids.split_at(self.random.usize(..=ids.len()));
        let mut policy = policy(uses::SIGN, self.random.u64(..), users, groups);
        let sample = self.sample;
        let error: &[i32] = match self.random.u32(..6) {
            0 => {
                policy[0] = 0;
                &[EINVAL]
            }
            1 => {
                policy[0] |= 1 << self.random.u8(3..8);
                &[EMEDIUMTYPE]
            }
            2 => {
                policy[1] |= 1 << self.random.u8(1..8);
                &[EINVAL]
            }
            3 => {
                policy[self.random.usize(2..4)] = self.random.u8(17..);
                policy.resize(self.pick(&[policy.len(), 2100]), 0);
                &[EINVAL]
            }
            4 => {
                policy.truncate(self.random.usize(..policy.len()));
                return self.send((RESTRICT, &sample.key, &policy), |_, _| &[EINVAL]);
            }
            5 => {
                policy.push(self.random.u8(..));
                return self.send((RESTRICT, &sample.key, &policy), |_, _| &[EINVAL]);
            }
            6.. => unreachable!("no such choice"),
        };
        let (generate, import) =
            ([&policy[..], &[P256]].concat(), [policy.clone(), sample.public()].concat());
        let requests: [(_, &[u8], &[u8]); 3] = [
            (RESTRICT, &sample.key, &policy),
            (GENERATE_WITH_POLICY, &generate, &[]),
            (IMPORT_WITH_POLICY, &import, &sample.private),
        ];
        let request = self.pick(&requests);
        self.send(request, |_, _| error);
    }

    /// The sample's key with terms that the master key has not sealed.
    pub(super) fn forged_terms(&mut self) {
        let sample = self.sample;
        let (header, rest) = sample.key.split_at(38 + sample.public().len() - 1);
        let ids: Vec<_> = (0..self.random.u32(..=17)).collect();
        let (users, groups) = ids.split_at(self.random.usize(..=ids.len()));
        let end = self.pick(&[0, 1 << 40, u64::MAX]);
        let mut terms = [self.random.u8(..5)].into_iter().chain(self.noise(8)).collect::<Vec<_>>();
        terms.extend(policy(self.random.u8(..5), end, users, groups));
        if self.random.bool() {
            self.flip_a_bit(&mut terms);
        }
        let key = [header, &terms, &rest[rest.len() - sample.private.len() - 16..]].concat();
        let narrow = policy(uses::SIGN, 0, &[0], &[]);
        let (operation, input) = self.pick(&[
            (RSA_PRIVATE, &sample.input[..]),
            (RSA_SIGN, &sample.input),
            (CHECK, &[]),
            (RESTRICT, &narrow),
        ]);
        self.send((operation, &key, input), |_, _| {
            &[EBADMSG, EBADRQC, EUSERS, EKEYEXPIRED, EBADE, ENOKEY]
        });
    }

    /// A block that is no signature, or a description of a padding that is none.
    pub(super) fn bad_purpose(&mut self) {
        let sample = self.sample;
        let length = self.pick(&[0, 1, 20, 32, 64, 65, 66, 4000 - sample.input.len()]);
        let mut input = [sample.input.clone(), self.noise(length)].concat();
        if self.random.bool() {
            input[1] = self.random.u8(2..);
            input[sample.input.len() - 1] = self.pick(&[0xbc, 0]);
            self.send((RSA_SIGN, &sample.key, &input), |_, _| &[ENOEXEC, EDOM, ENOKEY]);
        } else if ![0, 65].contains(&length) {
            self.send((RSA_DECRYPT, &sample.key, &input), |_, _| &[EINVAL]);
        }
    }

    pub(super) fn bad_list(&mut self) {
        let mut keys = [[1; 16], [2; 16], [3; 16]];
        let mut list =
            abi::Revocations { version: abi::VERSION, count: 3, fingerprints: 0, reserved: 0 };
        let choice = self.random.u32(..5);
        if choice == 0 {
            keys[2] = [self.random.u8(..=2); 16];
        }
        list.fingerprints = address(&keys);
        let error = match choice {
            0 => EINVAL,
            1 => {
                list.version = self.other_than(abi::VERSION);
                EPROTO
            }
            2 => {
                list.reserved = 1 << self.random.u32(..64);
                EINVAL
            }
            3 => {
                list.count = self.random.u32(abi::MAX_REVOKED as u32 + 1..);
                ENOSPC
            }
            4 => {
                (list.count, list.fingerprints) = (1, self.bad_address(16));
                EFAULT
            }
            5.. => unreachable!("no such choice"),
        };
        let both = abi::UnlockStore { unlock: self.sample.unlock(), revoked: list };
        let (command, argument) =
            self.pick(&[(IOC_REVOKE, address(&list)), (IOC_UNLOCK_STORE, address(&both))]);
        refused(self.call(command, argument), &[error], list);
    }

    pub(super) fn bad_counters(&mut self) {
        let mut counters = abi::Counters { version: abi::VERSION, ..Default::default() };
        let error = if self.random.bool() {
            counters.version = self.other_than(abi::VERSION);
            EPROTO
        } else {
            counters.refusals[self.random.usize(..12)] = 1 << self.random.u32(..64);
            EINVAL
        };
        refused(self.call(IOC_COUNTERS, address(&raw mut counters)), &[error], counters);
    }

    /// Narrows the sample's key, which then signs, and gives nothing as a key that decrypts. The
    /// list of revoked keys grows meanwhile, while the other thread's locks empty it.
    pub(super) fn sound_policies(&mut self) {
        let sample = self.sample;
        let revoked = [self.random.u128(..).to_be_bytes()];
        let list = abi::Revocations {
            version: abi::VERSION,
            count: 1,
            fingerprints: address(&revoked),
            reserved: 0,
        };
        assert_eq!(self.call(IOC_REVOKE, address(&list)), Ok(0));
        let mut narrow =
            |uses| self.send_sound(RESTRICT, &sample.key, &policy(uses, u64::MAX, &[0], &[]));
        let (Some(signer), Some(decrypter)) = (narrow(uses::SIGN), narrow(uses::DECRYPT)) else {
            return;
        };
        if let Some(result) = self.send_sound(RSA_PRIVATE, &signer, &sample.input) {
            assert_eq!(result, sample.result);
        }
        self.send((RSA_PRIVATE, &decrypter, &sample.input), |_, _| &[ENOMSG, ENOKEY]);

        #[repr(C)]
        struct Guarded(abi::Counters, [u8; 64]);
        let mut guarded =
            Guarded(abi::Counters { version: abi::VERSION, ..Default::default() }, [CANARY; 64]);
        assert_eq!(self.call(IOC_COUNTERS, address(&raw mut guarded)), Ok(0));
        let Guarded(counters, guard) = guarded;
        assert!(
            counters.errors < counters.requests && counters.refusals[7..] == [0; 5],
            "{counters:?}"
        );
        assert_eq!(guard, [CANARY; 64]);
    }
}
