//! Tests whether secrets affect the time of the generated assembly, and of the client's checks of
//! RSA's padding. docs/testing.md explains the method and the table.
//!
//! Arguments select the rows whose names have all of those words.

mod clock;
mod cpu;
mod experiment;
mod native;
mod padding;
mod sampling;
mod statistics;
mod table;

use experiment::{Budget, Verdict};
use fastrand::Rng;
use std::env;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use table::Table;

const TURN: Duration = Duration::from_millis(1500);
const SAMPLES_PER_TURN: usize = 200_000;
const SPARE: Duration = Duration::from_secs(75);

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::from(3)
    })
}

fn run() -> Result<ExitCode, String> {
    let start = Instant::now();
    let seed = match env::var("TINKEY_SEED") {
        Ok(seed) => {
            seed.parse().map_err(|_| format!("TINKEY_SEED is {seed:?}, and must be a number"))?
        }
        Err(_) => 1,
    };
    println!("The CPU is {}. The seed is {seed}.", cpu::describe());
    let mut rows = native::rows(&cpu::paths()?);
    rows.extend(padding::rows());

    let names: Vec<_> = rows.iter().map(|row| row.name.clone()).collect();
    for wanted in env::args().skip(1) {
        rows.retain(|row| row.name.split([' ', ',']).any(|word| word == wanted));
    }
    let Some(width) = rows.iter().map(|row| row.name.len()).max() else {
        return Err(format!("no row has all of those words. The rows are:\n{}", names.join("\n")));
    };

    println!();
    let table = Table::start(width, clock::nanoseconds_per_tick());
    let scale = if tinkey_oracle::soak() { 10 } else { 1 };
    let (mut budget, mut seeds) = (
        Budget {
            turn: scale * TURN,
            samples_per_turn: scale as usize * SAMPLES_PER_TURN,
            spare: scale * SPARE,
        },
        Rng::with_seed(seed),
    );
    let mut verdicts = Vec::new();
    for row in rows {
        let rng = &mut seeds.fork();
        let outcome = experiment::run(&mut *(row.subject)(rng), &mut budget, rng);
        table.row(&row.name, &outcome);
        verdicts.push(outcome.verdict);
    }

    let [leaks, inconclusive] = [Verdict::Leaks, Verdict::Inconclusive]
        .map(|wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count());
    let (rows, seconds) = (verdicts.len(), start.elapsed().as_secs());
    println!("\n{rows} rows in {seconds} s: {leaks} with a leak, {inconclusive} inconclusive.");
    if inconclusive > 0 {
        println!("There was too much noise. Try a quieter machine, or TINKEY_SOAK=1.");
    }
    Ok(ExitCode::from(match (leaks, inconclusive) {
        (0, 0) => 0,
        (0, _) => 2,
        _ => 1,
    }))
}
