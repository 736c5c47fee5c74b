//! Who holds which vector register.
//!
//! A secret may not be spilled to memory, so running out of registers stops the build.

use super::operand::Packed;
use super::register::{Gpr, Lanes};
use super::source::Asm;

/// A vector register that is claimed until this drops. As an operand, it is its low lane.
pub(crate) struct Vector<'a> {
    number: usize,
    asm: &'a Asm,
}

impl Asm {
    /// Lets `body` claim `registers` too.
    pub(crate) fn with_vectors(
        &self,
        registers: impl IntoIterator<Item = Lanes<'static>>,
        body: impl FnOnce(),
    ) {
        let before = self.free_vectors.get();
        let more = registers.into_iter().fold(0, |set, register| set | 1 << register.number());
        self.free_vectors.set(before | more);
        body();
        self.free_vectors.set(self.free_vectors.get() & !more | before & more);
    }

    /// How many vector registers can still be claimed.
    pub(crate) fn free_vectors(&self) -> usize {
        self.free_vectors.get().count_ones() as usize
    }

    /// Claims one vector register.
    pub(crate) fn vector(&self) -> Vector<'_> {
        let free = self.free_vectors.get();
        assert!(free != 0, "out of vector registers");
        self.claim(free.trailing_zeros() as usize)
    }

    fn claim(&self, number: usize) -> Vector<'_> {
        self.free_vectors.set(self.free_vectors.get() & !(1 << number));
        Vector { number, asm: self }
    }

    /// Moves each of `vectors` to its register in `homes`, and as much of it as that has lanes. A loop
    /// that hands values on to its next round must end with them where it began.
    pub(crate) fn move_home<'a>(&'a self, vectors: &mut [&mut Vector<'a>], homes: &[Lanes<'_>]) {
        let is_free = |home: Lanes<'_>| self.free_vectors.get() >> home.number() & 1 == 1;
        while let Some(astray) = (0..homes.len()).find(|&i| vectors[i].number != homes[i].number())
        {
            let (index, to) = match homes.iter().position(|&home| is_free(home)) {
                Some(index) => (index, self.claim(homes[index].number())),
                None => {
                    let guest = vectors.iter().position(|v| v.number == homes[astray].number());
                    (guest.expect("only the loop's values hold their registers"), self.vector())
                }
            };
            self.vmovdqa64(to.xmm().like(homes[index]), vectors[index].xmm().like(homes[index]));
            *vectors[index] = to;
        }
    }

    /// Claims `N` vector registers.
    pub(crate) fn vectors<const N: usize>(&self) -> [Vector<'_>; N] {
        [(); N].map(|()| self.vector())
    }

    /// Claims `count` vector registers.
    pub(crate) fn vector_list(&self, count: usize) -> Vec<Vector<'_>> {
        (0..count).map(|_| self.vector()).collect()
    }
}

impl Vector<'_> {
    /// A second claim on the register, which must be forgotten and not dropped.
    pub(crate) fn alias(&self) -> Self {
        Self { number: self.number, asm: self.asm }
    }

    /// Its low lane.
    pub(crate) fn xmm(&self) -> Lanes<'_> {
        Lanes::fixed(self.number)
    }

    /// Names the register, even after this claim has ended.
    pub(crate) fn home(&self) -> Lanes<'static> {
        Lanes::fixed(self.number)
    }

    /// Its two low lanes.
    pub(crate) fn ymm(&self) -> Lanes<'_> {
        self.xmm().ymm()
    }

    /// All four lanes.
    pub(crate) fn zmm(&self) -> Lanes<'_> {
        self.xmm().zmm()
    }

    /// Copies limb `half` of the low lane to a general register.
    pub(crate) fn get(&self, half: usize, to: Gpr) {
        if half == 0 {
            self.asm.vmovq_out(to, self);
        } else {
            self.asm.vpextrq(to, self, half);
        }
    }

    /// Sets limb `half` of the low lane. Setting the first clears the second.
    pub(crate) fn set(&self, half: usize, from: Gpr) {
        if half == 0 {
            self.asm.vmovq_in(self, from);
        } else {
            self.asm.vpinsrq(self, self, from, half);
        }
    }

    /// Sets all four limbs of the two low lanes to `from`.
    pub(crate) fn fill(&self, from: Gpr) {
        self.asm.vmovq_in(self, from).vpbroadcastq(self.ymm(), self);
    }

    /// Copies the second lane of `lanes` here.
    pub(crate) fn get_high(&self, lanes: &Self) {
        self.asm.vextracti128(self, lanes.ymm(), 1);
    }

    /// Copies `block` to the second lane.
    pub(crate) fn set_high(&self, block: &Self) {
        self.asm.vinserti128(self.ymm(), self.ymm(), block, 1);
    }

    /// XORs `other` into the low lane.
    pub(crate) fn xor<'o>(&'o self, other: impl Into<Packed<'o>>) {
        self.asm.vpxor(self, self, other);
    }

    pub(crate) fn clear(&self) {
        self.xor(self);
    }

    /// As [`Vector::clear`], for any of AVX-512's registers.
    pub(crate) fn clear_all(&self) {
        self.asm.vpxorq(self, self, self);
    }

    /// Sets all eight limbs to a constant.
    pub(crate) fn load_all(&self, limb: u64) {
        self.asm.vmovdqu64(self.zmm(), self.asm.constant(&[limb; 8]));
    }

    /// Sets all four lanes to one lane of `from`.
    pub(crate) fn spread_lane(&self, from: Lanes<'_>, lane: usize) {
        self.asm.vshufi64x2(self.zmm(), from, from, 0x55 * lane);
    }
}

impl<'a> From<&'a Vector<'_>> for Lanes<'a> {
    fn from(vector: &'a Vector<'_>) -> Self {
        vector.xmm()
    }
}

impl<'a> From<&'a Vector<'_>> for Packed<'a> {
    fn from(vector: &'a Vector<'_>) -> Self {
        vector.xmm().into()
    }
}

impl Drop for Vector<'_> {
    fn drop(&mut self) {
        self.asm.free_vectors.set(self.asm.free_vectors.get() | 1 << self.number);
    }
}
