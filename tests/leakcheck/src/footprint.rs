//! What an observer of the caches and of the branch predictor could learn of a trace.

/// A digest of the instructions that ran and of the places that they touched, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint(u64);

impl Footprint {
    /// Adds an instruction's index, or an offset in the workspace or in the constants.
    #[inline]
    pub(crate) fn add(&mut self, place: usize) {
        self.0 = (self.0.rotate_left(29) ^ place as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    /// Adds what came later.
    pub(crate) fn extend(&mut self, later: Self) {
        self.add(later.0 as usize);
    }
}
