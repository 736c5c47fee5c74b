//! The emulated CPU's random generator, and the ways in which a real one fails.

/// How RDRAND behaves.
pub enum Rdrand {
    /// It gives these numbers.
    Working(fastrand::Rng),
    /// It gives these in turn, again and again. `None` is a failure that it reports.
    Repeating([Option<u64>; 4]),
}

impl Rdrand {
    pub(crate) fn draw(&mut self) -> Option<u64> {
        match self {
            Self::Working(random) => Some(random.u64(..)),
            Self::Repeating(results) => {
                results.rotate_left(1);
                results[3]
            }
        }
    }
}
