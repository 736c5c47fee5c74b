//! How long the register backend keeps interrupts off: each slice's median over 100 runs, and of
//! those the largest, for every kind of request.

use openssl::rsa::Rsa;
use std::time::Instant;
use tinkey_abi::{operation, MAX_OUTPUT};
use tinkey_core::curve::{Curve, PRIVATE_LEN};
use tinkey_core::descriptor::Signing;
use tinkey_core::key::{Algorithm, WrappedKey};
use tinkey_core::rsa::GENERATED_BITS;
use tinkey_core::{Backend, Request};
use tinkey_engine::Native;
use tinkey_oracle::{master, rsa, FixedHost};
use tinkey_registers::{Registers, Slice, Workspace};

const RUNS: usize = 100;

/// Times every slice. Its fresh bytes never change, so each run of a request has the same slices.
/// It leaves VAES off, as the same slices then take longer.
struct Stopwatch(Native);

impl Stopwatch {
    /// Prints a request's row, and returns its output.
    fn row(&self, name: &str, operation: u32, key: &[u8], input: &[u8]) -> Vec<u8> {
        let request = Request::parse(operation, key, input).expect("a valid request");
        let (mut output, mut len, mut workspace) = (vec![0; MAX_OUTPUT], 0, Workspace::new());
        let runs = [(); RUNS].map(|()| {
            let mut times = Vec::new();
            let run = |slice: &Slice<'_>| {
                let start = Instant::now();
                self.0.run(slice);
                times.push(start.elapsed());
            };
            let mut host = FixedHost { vault: self.0.vault(), fresh: 3, count: 0, run };
            len = Registers::new(&mut host, &mut workspace)
                .perform(&request, &mut output)
                .expect("a result");
            times
        });
        let median =
            |slice: usize| *runs.each_ref().map(|run| run[slice]).select_nth_unstable(RUNS / 2).1;
        let longest = (0..runs[0].len()).map(median).max().unwrap_or_default();
        println!("{name:<32} {:>7} {:>10.0}", runs[0].len(), longest.as_secs_f64() * 1e6);
        output.truncate(len);
        output
    }

    fn rsa(&self, bits: u32) {
        let key = Rsa::generate(bits).expect("OpenSSL makes keys");
        for algorithm in [Algorithm::RsaCrt, Algorithm::RsaPlain] {
            let (public, private) = rsa::import_fields(&key, algorithm);
            let name = |request| format!("{algorithm:?} {bits} {request}");
            let wrapped = self.row(&name("import"), operation::IMPORT, &public, &private);
            let input = vec![1; key.size() as usize];
            self.row(&name("private"), operation::RSA_PRIVATE, &wrapped, &input);
        }
    }

    fn curve(&self, curve: Curve) {
        let (algorithm, mut private) = ([Algorithm::from(curve) as u8], [0; PRIVATE_LEN]);
        private[0] = 8;
        self.row(&format!("{curve:?} import"), operation::IMPORT, &algorithm, &private);
        let key = self.row(&format!("{curve:?} generate"), operation::GENERATE, &algorithm, &[]);
        if curve.descriptor().derives {
            let peer = WrappedKey::parse(&key).expect("a wrapped key").public.encoding().1;
            self.row(&format!("{curve:?} derive"), operation::DERIVE, &key, peer);
        }
        let (name, operation, input) = match curve.descriptor().signing {
            Some(Signing::Ecdsa { .. }) => ("sign", operation::ECDSA_SIGN, vec![1; 32]),
            Some(Signing::Ed25519) => ("sign 1 MiB", operation::EDDSA_SIGN, vec![1; 1 << 20]),
            Some(Signing::Rsa) | None => return,
        };
        self.row(&format!("{curve:?} {name}"), operation, &key, &input);
    }
}

fn main() {
    let native = Native::new(&[0; 32], master::vault_of(&[0; 32]));
    let stopwatch = Stopwatch(native.expect("this CPU can run the backend"));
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
