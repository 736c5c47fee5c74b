//! What the benchmarks share: choosing rows, taking turns, and printing the table.

mod filter;
mod table;
mod turns;

pub use filter::Filter;
pub use table::{cpu_paths, Table};
pub use turns::{timer, Pace, Rates, Timer};

/// Ends the benchmark, because it cannot measure what was asked for.
pub fn refuse(why: impl std::fmt::Display) -> ! {
    eprintln!("error: {why}");
    std::process::exit(1)
}
