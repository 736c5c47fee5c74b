//! Instructions for code that is written once, and generated for one, two or four lanes.

use crate::asm::{Address, Asm, Lanes, Packed};
use tinkey_registers::Features;

/// The bytes of a lane.
pub(crate) const LANE: usize = 16;

/// As many lanes of `register` as one instruction of AES or of carry-less multiplication can take.
pub(crate) fn widest<'a>(asm: &Asm, register: impl Into<Lanes<'a>>) -> Lanes<'a> {
    match asm.features() {
        Features::Baseline | Features::Sha => register.into(),
        Features::Vaes => register.into().ymm(),
        Features::Avx512 => register.into().zmm(),
    }
}

impl Lanes<'_> {
    /// How many lanes these are.
    pub(crate) const fn count(self) -> usize {
        self.bytes() / LANE
    }
}

impl Asm {
    /// The address of a constant with `words` in each of `lanes`.
    pub(crate) fn in_each(&self, lanes: Lanes<'_>, words: [u64; 2]) -> Address {
        self.constant(&words.repeat(lanes.count()))
    }

    pub(crate) fn load_lanes(&self, to: Lanes<'_>, from: Address) {
        match to.count() {
            4 => self.vmovdqu64(to, from),
            _ => self.vmovdqu(to, from),
        };
    }

    pub(crate) fn store_lanes(&self, to: Address, from: Lanes<'_>) {
        match from.count() {
            4 => self.vmovdqu64_store(to, from),
            _ => self.vmovdqu_store(to, from),
        };
    }

    /// Stores one lane, of any register that the CPU has.
    pub(crate) fn store_block(&self, to: Address, from: Lanes<'_>) {
        match self.features() {
            Features::Avx512 => self.vmovdqu64_store(to, from),
            Features::Baseline | Features::Sha | Features::Vaes => self.vmovdqu_store(to, from),
        };
    }

    pub(crate) fn xor_lanes<'a>(&self, to: Lanes<'a>, other: impl Into<Packed<'a>>) {
        match to.count() {
            4 => self.vpxorq(to, to, other),
            _ => self.vpxor(to, to, other),
        };
    }

    /// Reverses the bytes of each lane.
    pub(crate) fn reverse_lanes(&self, lanes: Lanes<'_>) {
        let order = self.in_each(lanes, [0x0809_0a0b_0c0d_0e0f, 0x0001_0203_0405_0607]);
        self.vpshufb(lanes, lanes, order);
    }

    /// Lanes like `scratch` that each hold the first or the second `lane` of `from`. They are those of
    /// `scratch`, unless `from` will do as it is.
    pub(crate) fn spread<'a>(&self, scratch: Lanes<'a>, from: Lanes<'a>, lane: usize) -> Lanes<'a> {
        match (scratch.count(), lane) {
            (1, 0) => return from.like(scratch),
            (1, _) => self.vextracti128(scratch, from.ymm(), lane),
            (2, _) => self.vperm2i128(scratch, from.ymm(), from.ymm(), 0x11 * lane),
            _ => self.vshufi64x2(scratch, from.zmm(), from.zmm(), 0x55 * lane),
        };
        scratch
    }

    /// Copies `block` to one `lane` of `to`, and keeps the others.
    pub(crate) fn insert_lane(&self, to: Lanes<'_>, lane: usize, block: Lanes<'_>) {
        match to.count() {
            1 => self.vmovdqa(to, block),
            2 => self.vinserti128(to, to, block, lane),
            _ => self.vinserti32x4(to, to, block, lane),
        };
    }

    /// Sets the single lane `to` to the XOR of all lanes of `from`, which it changes.
    pub(crate) fn fold_lanes(&self, to: Lanes<'_>, from: Lanes<'_>) {
        if from.count() == 4 {
            self.vshufi64x2(to.zmm(), from, from, 0x4e).vpxor(from.ymm(), from.ymm(), to.ymm());
        }
        match from.count() {
            1 => self.vmovdqa(to, from),
            _ => self.vextracti128(to, from.ymm(), 1).vpxor(to, to, from.like(to)),
        };
    }
}
