//! Requests for ML-DSA and ML-KEM, which take memory of their own.

use super::{refused, Fuzzer, CANARY};
use libc::EFAULT;
use std::fs;
use tinkey_abi::errno::*;
use tinkey_abi::operation::*;
use tinkey_abi::{self as abi, Observation, IOC_OBSERVE};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::lattice::{Lattice, Scheme, MU_LEN, SHARED_SECRET_LEN};
use tinkey_vm::device::{address, request};
use tinkey_vm::lattices::{decapsulate, verifies};

/// A key that the device accepts.
pub(super) struct Key {
    lattice: Lattice,
    wrapped: Vec<u8>,
    seed: Vec<u8>,
}

impl Key {
    /// The host leaves one of each parameter set in the JSON file `lattices`, wrapped and as a seed.
    pub(super) fn read_all() -> Vec<Self> {
        let keys: Vec<[Vec<u8>; 2]> =
            serde_json::from_slice(&fs::read("lattices").unwrap()).unwrap();
        let key = |(lattice, [wrapped, seed]): (_, [_; 2])| Self { lattice, wrapped, seed };
        Lattice::ALL.into_iter().zip(keys).map(key).collect()
    }

    fn public(&self) -> &[u8] {
        WrappedKey::parse(&self.wrapped).unwrap().public.encoding().1
    }

    /// The algorithm and the public part, as an import takes them.
    fn claim(&self) -> Vec<u8> {
        [&[Algorithm::from(self.lattice) as u8], self.public()].concat()
    }

    /// The operation that it serves, and the lengths of that one's input and output.
    fn task(&self) -> (u32, usize, usize) {
        match self.lattice.scheme() {
            Scheme::Dsa(dsa) => (MLDSA_SIGN, MU_LEN, dsa.signature_len()),
            Scheme::Kem(kem) => (DECAPSULATE, kem.ciphertext_len(), SHARED_SECRET_LEN),
        }
    }

    fn is_right(&self, input: &[u8], output: &[u8]) -> bool {
        match self.lattice.scheme() {
            Scheme::Dsa(_) => {
                verifies(self.lattice, self.public(), input.try_into().unwrap(), output)
            }
            Scheme::Kem(_) => decapsulate(self.lattice, &self.seed, input) == output,
        }
    }
}

impl<'a> Fuzzer<'a> {
    pub(super) fn lattice_key(&mut self) -> &'a Key {
        &self.sample.lattices[self.random.usize(..Lattice::ALL.len())]
    }

    /// Noise of any length but `right`, and the error for it: `due`, unless it is too long for any request.
    fn of_another_length(
        &mut self,
        right: usize,
        due: &'static [i32],
    ) -> (Vec<u8>, &'static [i32]) {
        let length = self.pick(&[0, right - 1, right + 1, 2 * right, abi::MAX_INPUT + 1]);
        (self.noise(length), if length > abi::MAX_INPUT { &[EINVAL] } else { due })
    }

    /// A request that is refused before any arithmetic on polynomials.
    pub(super) fn bad_lattice_request(&mut self) {
        let key = self.lattice_key();
        let ((operation, input_len, _), mut claim) = (key.task(), key.claim());
        let input = self.noise(input_len);
        match self.random.u32(..7) {
            0 => {
                let (input, errors) = self.of_another_length(input_len, &[EDOM]);
                self.send((operation, &key.wrapped, &input), |_, _| errors);
            }
            1 => {
                let of_the_other_scheme = MLDSA_SIGN + DECAPSULATE - operation;
                let other = self.pick(&[of_the_other_scheme, RSA_PRIVATE, EDDSA_SIGN, DERIVE, MAC]);
                self.send((other, &key.wrapped, &input), |_, _| &[EMEDIUMTYPE]);
            }
            2 => self.send((operation, &self.sample.key, &input), |_, _| &[EMEDIUMTYPE]),
            3 => {
                let (seed, errors) = self.of_another_length(key.seed.len(), &[EINVAL]);
                self.send((IMPORT, &claim, &seed), |_, _| errors);
            }
            4 => {
                claim.resize(self.pick(&[2, claim.len() - 1, claim.len() + 1]), 0);
                self.send((IMPORT, &claim, &key.seed), |_, _| &[EINVAL]);
            }
            5 => {
                let size = &input[..self.random.usize(1..=4)];
                self.send((GENERATE, &claim[..1], size), |_, _| &[EINVAL]);
            }
            6 => {
                let mut damaged = key.wrapped.clone();
                self.flip_a_bit(&mut damaged);
                let errors = &[EBADMSG, EOPNOTSUPP, EKEYREJECTED, ENOKEY];
                self.send((operation, &damaged, &input), |_, _| errors);
            }
            7.. => unreachable!("no such choice"),
        }
    }

    /// A request that is refused only once it has its memory.
    pub(super) fn late_refusal_of_a_lattice_request(&mut self) {
        let key = self.lattice_key();
        let ((operation, input_len, output_len), mut claim) = (key.task(), key.claim());
        let input = self.noise(input_len);
        match self.random.u32(..3) {
            0 => self.send((operation, &key.wrapped, &input), |fuzzer, request| {
                request.output_len = fuzzer.pick(&[0, 1, output_len as u32 - 1]);
                &[EOVERFLOW, ENOKEY]
            }),
            1 => self.send((operation, &key.wrapped, &input), |fuzzer, request| {
                request.output = fuzzer.bad_address(SHARED_SECRET_LEN);
                &[EFAULT, ENOKEY]
            }),
            2 => {
                self.flip_a_bit(&mut claim[1..]);
                self.send((IMPORT, &claim, &key.seed), |_, _| &[EILSEQ, ENOKEY]);
            }
            3.. => unreachable!("no such choice"),
        }
    }

    /// Imports a key, and uses it both in a request and in an observation. RustCrypto checks the results.
    pub(super) fn sound_lattice_requests(&mut self, key: &Key) {
        let (operation, input_len, _) = key.task();
        let input = self.noise(input_len);
        let Some(wrapped) = self.send_sound(IMPORT, &key.claim(), &key.seed) else { return };
        let Some(output) = self.send_sound(operation, &wrapped, &input) else { return };
        assert!(key.is_right(&input, &output), "{:?}", key.lattice);

        let mut output = [CANARY; 2 * abi::MAX_OUTPUT];
        let request = request(operation, &wrapped, &input, &mut output);
        let mut observation =
            Observation { version: abi::VERSION, request: address(&request), ..Default::default() };
        let outcome = self.call(IOC_OBSERVE, address(&raw mut observation));
        let Ok(length) = outcome else { return refused(outcome, &[ENOKEY], observation) };
        let (written, rest) = output.split_at(length);
        assert!(key.is_right(&input, written) && rest.iter().all(|&byte| byte == CANARY));
        assert!(observation.readings.slices > 1);
    }
}
