//! What to do when a run is cut short. RTM never promises to commit, and there is no way round it:
//! the usual fallback, to run without a transaction, would put the key in RAM.

use tinkey_core::Error;

/// How many attempts follow one another without a pause. Mimosa found five to be best.
pub const BURST: u32 = 5;
/// How many attempts a request gets.
pub const ATTEMPTS: u32 = 8 * BURST;

/// Calls `attempt` until it gives a value, or fails with `exhausted`. After each burst, `pause`
/// sleeps for the given milliseconds, which double each time.
pub fn persist<T>(
    mut attempt: impl FnMut() -> Result<Option<T>, Error>,
    mut pause: impl FnMut(u32),
    exhausted: Error,
) -> Result<T, Error> {
    for failures in 0..ATTEMPTS {
        if failures > 0 && failures % BURST == 0 {
            pause(1 << (failures / BURST - 1));
        }
        if let Some(value) = attempt()? {
            return Ok(value);
        }
    }
    Err(exhausted)
}

/// Why a transaction aborted. As a number, it indexes [`tinkey_abi::Status::tsx_aborts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Another CPU or a device touched its memory.
    Conflict,
    /// It did not fit the cache.
    Capacity,
    /// Anything else, such as an NMI.
    Other,
}

impl Cause {
    /// Reads the status that an abort leaves in `eax`.
    pub fn of(status: u32) -> Self {
        match (status >> 2 & 1, status >> 3 & 1) {
            (1, _) => Self::Conflict,
            (_, 1) => Self::Capacity,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The result, the attempts made and the milliseconds paused, if attempt `last` gives `end`.
    fn play(last: u32, end: Result<Option<()>, Error>) -> (Result<(), Error>, u32, u32) {
        let (mut attempts, mut paused) = (0, 0);
        let attempt = || {
            attempts += 1;
            if attempts == last {
                end
            } else {
                Ok(None)
            }
        };
        let result = persist(attempt, |pause| paused += pause, Error::Aborted);
        (result, attempts, paused)
    }

    #[test]
    fn a_burst_has_no_pause_and_later_pauses_double() {
        assert_eq!(play(5, Ok(Some(()))), (Ok(()), 5, 0));
        assert_eq!(play(6, Ok(Some(()))), (Ok(()), 6, 1));
        assert_eq!(play(16, Ok(Some(()))), (Ok(()), 16, 1 + 2 + 4));
    }

    #[test]
    fn endless_aborts_end_in_an_error() {
        assert_eq!(play(0, Ok(None)), (Err(Error::Aborted), 40, 127));
    }

    #[test]
    fn an_error_is_not_retried() {
        assert_eq!(play(2, Err(Error::Locked)), (Err(Error::Locked), 2, 0));
    }
}
