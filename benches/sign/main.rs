//! The client crate's calls beside OpenSSL and aws-lc-rs, with the same key, on one core unless a
//! row says otherwise. A signature is of a 32-byte message, hashing included; RSA's is PKCS#1 v1.5.
//! tinkey runs on the unprotected engine, and unwraps the key for every operation.

#[cfg(feature = "aws-lc")]
mod aws_lc;
mod case;
mod chart;
mod peers;
mod store;

use case::Case;
use criterion::Criterion;
use peers::Timer;
use std::time::Duration;
use tinkey_benches::Rates;

const ROUNDS: usize = 101;
const TURN: Duration = Duration::from_millis(20);

/// The scheduler may take milliseconds to give a new thread a CPU of its own.
const TURN_OF_THREADS: Duration = Duration::from_millis(150);

/// The peers that criterion's filter let run.
type Results = Vec<(&'static str, Rates)>;

fn main() {
    if peers::serve_if_child() {
        return;
    }
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .sample_size(30)
        .configure_from_args();
    let cases = Case::ALL.iter().map(|&case| {
        (case.to_string(), peers::all(case), if case.threads > 1 { TURN_OF_THREADS } else { TURN })
    });
    let stores = [
        (store::SIGN.into(), store::signers(), TURN),
        (store::LIST.into(), store::listers(), TURN),
    ];
    let results: Vec<_> = cases
        .chain(stores)
        .map(|(operation, peers, turn)| {
            (measure(&mut criterion, &operation, peers, turn), operation)
        })
        .collect();
    criterion.final_summary();

    println!("\n{}", openssl::version::version());
    println!("| operation | peer | per second | tinkey's ratio to it |\n|---|---|---:|---:|");
    let mut bars = Vec::new();
    for (rates, operation) in results {
        let ours = rates.iter().find(|(name, _)| *name == peers::TINKEY);
        for (name, rates) in &rates {
            let ratio = ours.map(|(_, ours)| ours.ratio_to(rates));
            // Of the RSA sizes here, OpenSSL 3.0 uses IFMA for the smallest alone.
            let label = match *name {
                peers::OPENSSL => Some(operation.clone()),
                peers::WITHOUT_IFMA if operation.contains("2048") => {
                    Some(format!("{operation}, its IFMA off"))
                }
                _ => None,
            };
            bars.extend(label.zip(ratio));
            let ratio = ratio.map_or("-".into(), |ratio| format!("{ratio:.2}"));
            let rate = rates.per_second();
            println!("| {operation:30} | {name:17} | {rate:8.1} | {ratio} |");
        }
    }
    if let Some(path) = std::env::var_os("TINKEY_CHART") {
        let version = openssl::version::version().split(' ').take(2).collect::<Vec<_>>().join(" ");
        let title = format!("tinkey's rate as a ratio to {version}, on one core");
        std::fs::write(path, chart::svg(&title, &bars)).expect("the chart can be written");
    }
}

fn measure(
    criterion: &mut Criterion,
    operation: &str,
    mut peers: Vec<(&'static str, Timer)>,
    turn: Duration,
) -> Results {
    let mut group = criterion.benchmark_group(operation);
    group.sampling_mode(criterion::SamplingMode::Flat);
    peers.retain_mut(|(name, time)| {
        let mut selected = false;
        group.bench_function(*name, |bencher| {
            selected = true;
            bencher.iter_custom(&mut *time);
        });
        selected
    });
    group.finish();
    take_turns(peers, turn)
}

/// criterion times one peer after the other, so a drift in the machine's speed would go into the
/// ratios. For the table they take short turns.
fn take_turns(mut peers: Vec<(&'static str, Timer)>, turn: Duration) -> Results {
    let counts: Vec<_> =
        peers.iter_mut().map(|(_, time)| turn.div_duration_f64(time(8) / 8).ceil()).collect();
    let mut rates = peers.iter().map(|_| Rates::default()).collect::<Vec<_>>();
    for _ in 0..ROUNDS {
        for (((_, time), &count), rates) in peers.iter_mut().zip(&counts).zip(&mut rates) {
            rates.0.push(count / time(count as u64).as_secs_f64());
        }
    }
    peers.iter().map(|(name, _)| *name).zip(rates).collect()
}
