//! RSA signing through the client crate, beside OpenSSL and aws-lc-rs, on one core and with one key.
//! Each signs a 32-byte message with SHA-256 and PKCS#1 v1.5. tinkey runs on the unprotected engine,
//! and unwraps the key for every signature.

mod peers;

use criterion::Criterion;
use openssl::{pkey::PKey, rsa::Rsa};
use peers::Timer;
use std::time::Duration;

const ROUNDS: usize = 101;
const TURN: Duration = Duration::from_millis(20);

/// For each signer that criterion's filter let run, its signatures per second in each round.
type Rates = Vec<(&'static str, Vec<f64>)>;

fn main() {
    if peers::serve_if_child() {
        return;
    }
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(3))
        .sample_size(30)
        .configure_from_args();
    let results = [2048, 3072, 4096].map(|bits| (bits, measure(&mut criterion, bits)));
    criterion.final_summary();

    println!("\n{}", openssl::version::version());
    println!("| operation | signer | per second | tinkey's ratio to it |\n|---|---|---:|---:|");
    for (bits, rates) in results {
        let ours = rates.iter().find(|(name, _)| *name == peers::TINKEY);
        for (name, rates) in &rates {
            let ratio = ours.map(|(_, ours)| median(ours.iter().zip(rates).map(|(a, b)| a / b)));
            let ratio = ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"));
            let rate = median(rates.iter().copied());
            println!("| RSA-{bits} sign | {name:19} | {rate:7.1} | {ratio} |");
        }
    }
}

fn measure(criterion: &mut Criterion, bits: u32) -> Rates {
    let key = PKey::from_rsa(Rsa::generate(bits).unwrap()).unwrap();
    let mut signers = peers::all(&key.private_key_to_pkcs8().unwrap());
    let mut group = criterion.benchmark_group(format!("rsa{bits}"));
    group.sampling_mode(criterion::SamplingMode::Flat);
    signers.retain_mut(|(name, time)| {
        let mut selected = false;
        group.bench_function(*name, |bencher| {
            selected = true;
            bencher.iter_custom(&mut *time);
        });
        selected
    });
    group.finish();
    take_turns(signers)
}

/// criterion times one signer after the other, so a drift in the machine's speed would go into the
/// ratios. For the table they take short turns, and each ratio is the median over the rounds.
fn take_turns(mut signers: Vec<(&'static str, Timer)>) -> Rates {
    let counts: Vec<_> =
        signers.iter_mut().map(|(_, time)| TURN.div_duration_f64(time(1)).ceil()).collect();
    let mut rates = vec![Vec::new(); signers.len()];
    for _ in 0..ROUNDS {
        for (((_, time), &count), rates) in signers.iter_mut().zip(&counts).zip(&mut rates) {
            rates.push(count / time(count as u64).as_secs_f64());
        }
    }
    signers.iter().map(|(name, _)| *name).zip(rates).collect()
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
