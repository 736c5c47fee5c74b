//! The small primes, for the generator's tables.

/// 2, 3, 5 and so on.
pub(crate) fn primes() -> impl Iterator<Item = u64> {
    (2u64..).filter(|n| (2..*n).all(|divisor| !n.is_multiple_of(divisor)))
}
