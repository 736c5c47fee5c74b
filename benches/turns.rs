//! Comparing contenders that took short turns. A machine's speed drifts, so a ratio is taken within
//! each round, and the median of those is reported.

/// A contender's operations per second, in each round.
#[derive(Default)]
pub struct Rates(pub Vec<f64>);

impl Rates {
    /// The median rate.
    pub fn per_second(&self) -> f64 {
        median(self.0.clone())
    }

    /// The median ratio of this rate to `other`'s.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        median(self.0.iter().zip(&other.0).map(|(ours, theirs)| ours / theirs).collect())
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
