//! How long the register backend keeps interrupts off: each slice's median over 100 runs, and of
//! those the largest, for every kind of request.

use aes::cipher::{BlockCipherEncrypt, KeyInit};
use openssl::bn::BigNumRef;
use openssl::rsa::Rsa;
use std::time::{Duration, Instant};
use tinkey_abi::{operation, MAX_OUTPUT};
use tinkey_core::curve::{Curve, PRIVATE_LEN};
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::rsa::{PublicKey, GENERATED_BITS, MAX_PUBLIC_LEN};
use tinkey_core::{subkey, Backend, Error, Request, VaultId};
use tinkey_engine::Native;
use tinkey_registers::{Host, Registers, Slice, Workspace};

const RUNS: usize = 100;

/// Times every slice. Its fresh bytes never change, so each run of a request has the same slices.
/// It leaves VAES off, as the same slices then take longer.
struct Stopwatch {
    native: Native,
    times: Vec<Duration>,
}

impl Host for Stopwatch {
    fn vault(&self) -> VaultId {
        self.native.vault()
    }

    fn run(&mut self, slice: Slice<'_>) -> Result<(), Error> {
        let start = Instant::now();
        self.native.run(&slice);
        self.times.push(start.elapsed());
        Ok(())
    }

    fn fill_fresh(&mut self, bytes: &mut [u8]) {
        bytes.fill(3);
    }

    fn next_count(&mut self) -> u64 {
        0
    }
}

impl Stopwatch {
    /// Prints a request's row, and returns its output.
    fn row(&mut self, name: &str, operation: u32, key: &[u8], input: &[u8]) -> Vec<u8> {
        let request = Request::parse(operation, key, input).expect("a valid request");
        let (mut output, mut len, mut workspace) = (vec![0; MAX_OUTPUT], 0, Workspace::new());
        let runs = [(); RUNS].map(|()| {
            len = Registers::new(self, &mut workspace)
                .perform(&request, &mut output)
                .expect("a result");
            std::mem::take(&mut self.times)
        });
        let median =
            |slice: usize| *runs.each_ref().map(|run| run[slice]).select_nth_unstable(RUNS / 2).1;
        let longest = (0..runs[0].len()).map(median).max().unwrap_or_default();
        println!("{name:<32} {:>7} {:>10.0}", runs[0].len(), longest.as_secs_f64() * 1e6);
        output.truncate(len);
        output
    }

    fn rsa(&mut self, bits: u32) {
        let key = Rsa::generate(bits).expect("OpenSSL makes keys");
        let mut buffer = [0; MAX_PUBLIC_LEN];
        let public = PublicKey::encode(&mut buffer, &key.n().to_vec(), &key.e().to_vec())
            .expect("a valid key");
        let crt =
            [key.p(), key.q(), key.dmp1(), key.dmq1(), key.iqmp()].into_iter().flatten().collect();
        let forms: [(_, Vec<&BigNumRef>, _); 2] = [
            (Algorithm::RsaCrt, crt, public.prime_width()),
            (Algorithm::RsaPlain, vec![key.d()], public.modulus_width()),
        ];
        for (algorithm, parts, width) in forms {
            let little_endian = |part: &BigNumRef| {
                part.to_vec_padded(width as i32).expect("it fits").into_iter().rev()
            };
            let private: Vec<u8> = parts.into_iter().flat_map(little_endian).collect();
            let key = [&[algorithm as u8], public.as_bytes()].concat();
            let wrapped = self.row(
                &format!("{algorithm:?} {bits} import"),
                operation::IMPORT,
                &key,
                &private,
            );
            let input = vec![1; public.modulus().len()];
            self.row(
                &format!("{algorithm:?} {bits} private"),
                operation::RSA_PRIVATE,
                &wrapped,
                &input,
            );
        }
    }

    fn curve(&mut self, curve: Curve) {
        let (algorithm, mut private) = ([Algorithm::from(curve) as u8], [0; PRIVATE_LEN]);
        private[0] = 8;
        self.row(&format!("{curve:?} import"), operation::IMPORT, &algorithm, &private);
        let key = self.row(&format!("{curve:?} generate"), operation::GENERATE, &algorithm, &[]);
        if curve == Curve::Ed25519 {
            self.row("Ed25519 sign 1 MiB", operation::EDDSA_SIGN, &key, &vec![1; 1 << 20]);
            return;
        }
        let peer = WrappedKey::parse(&key).expect("a wrapped key").public.encoding().1;
        self.row(&format!("{curve:?} derive"), operation::DERIVE, &key, peer);
        if matches!(curve, Curve::P256 | Curve::P384) {
            self.row(&format!("{curve:?} sign"), operation::ECDSA_SIGN, &key, &[1; 32]);
        }
    }
}

fn main() {
    let (master_key, mut vault) = ([0; 32], subkey::block(subkey::VAULT_ID).into());
    aes::Aes256::new(&master_key.into()).encrypt_block(&mut vault);
    let native = Native::new(&master_key, vault.into()).expect("this CPU can run the backend");
    let mut stopwatch = Stopwatch { native, times: Vec::new() };
    println!("\n{:<32} {:>7} {:>10}", "interrupts off, without VAES", "slices", "longest µs");
    [1024, 1536, 2048, 3072, 4096].into_iter().for_each(|bits| stopwatch.rsa(bits));
    for bits in GENERATED_BITS {
        let size = (bits as u16).to_le_bytes();
        stopwatch.row(
            &format!("RsaCrt {bits} generate"),
            operation::GENERATE,
            &[Algorithm::RsaCrt as u8],
            &size,
        );
    }
    Curve::ALL.into_iter().for_each(|curve| stopwatch.curve(curve));
}
