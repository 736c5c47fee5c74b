//! The table that sets tinkey, on each of its CPU paths, beside its peers.

use crate::refuse;
use crate::turns::{Pace, Timer};
use tinkey_engine::Features;

/// The best path that this CPU has and `TINKEY_CPU` allows, and then the baseline if that is another.
pub fn cpu_paths() -> Vec<Features> {
    let best = tinkey_engine::allowed_features().unwrap_or_else(|error| refuse(error));
    let mut paths = vec![best, Features::Baseline];
    paths.dedup();
    paths
}

/// A Markdown table, which is printed row by row as it is measured.
pub struct Table {
    paths: Vec<Features>,
    peers: &'static [&'static str],
}

impl Table {
    /// Prints the heading. The last columns have the ratios to the first peer, be it the fastest or not.
    pub fn start(peers: &'static [&'static str]) -> Self {
        let table = Self { paths: cpu_paths(), peers };
        let paths = || table.paths.iter().map(|path| path.name());
        let mut cells: Vec<_> = paths().map(|path| format!("{path} ratio")).collect();
        cells.push("fastest peer".into());
        cells.extend(paths().chain(peers.iter().copied()).map(|name| format!("{name}/s")));
        cells.extend(paths().map(|path| format!("{path} to {}", peers[0])));
        print_row("operation", &cells);
        println!("|---|{}", "---:|".repeat(cells.len()));
        table
    }

    /// Measures and prints a row. Returns the ratio of each path to the fastest peer.
    ///
    /// `peer` is given the name of each peer, and gives `None` if that one lacks the operation.
    pub fn row(
        &self,
        name: &str,
        pace: Pace,
        tinkey: impl Fn(Features) -> Timer,
        peer: impl Fn(&str) -> Option<Timer>,
    ) -> Vec<f64> {
        let ours: Vec<_> = self.paths.iter().copied().map(tinkey).collect();
        let (names, theirs): (Vec<_>, Vec<_>) =
            self.peers.iter().filter_map(|&name| Some((name, peer(name)?))).unzip();
        let rates = pace.measure(ours.into_iter().chain(theirs).collect());
        let (ours, theirs) = rates.split_at(self.paths.len());
        let peers: Vec<_> = names.into_iter().zip(theirs).collect();

        // One peer is the fastest for the whole row. Choosing in each round would choose the noise.
        let (fastest, fastest_rates) = peers
            .iter()
            .min_by(|(_, a), (_, b)| ours[0].ratio_to(a).total_cmp(&ours[0].ratio_to(b)))
            .expect("every row has a peer");
        let ratios: Vec<_> = ours.iter().map(|rates| rates.ratio_to(fastest_rates)).collect();

        let mut cells: Vec<_> = ratios.iter().map(|ratio| format!("{ratio:.2}")).collect();
        cells.push(fastest.to_string());
        cells.extend(ours.iter().map(|rates| format!("{:.0}", rates.per_second())));
        let find =
            |column| peers.iter().find(|&&(name, _)| name == column).map(|&(_, rates)| rates);
        cells.extend(self.peers.iter().map(|&column| {
            find(column).map_or(String::new(), |rates| format!("{:.0}", rates.per_second()))
        }));
        cells.extend(ours.iter().map(|own| {
            find(self.peers[0]).map_or(String::new(), |rates| format!("{:.2}", own.ratio_to(rates)))
        }));
        print_row(name, &cells);
        ratios
    }
}

fn print_row(name: &str, cells: &[String]) {
    let cells: Vec<_> = cells.iter().map(|cell| format!("{cell:>14}")).collect();
    println!("| {name:21} | {} |", cells.join(" | "));
}
