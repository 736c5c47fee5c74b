//! A step as the assembly reads it.

use crate::workspace::{Entry, NEAR};

/// How many of a step's 64-bit words hold operands. The last is the check word.
const WORDS: usize = 3;

/// Where an operand lies in a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    offset: usize,
    bytes: usize,
}

impl Operand {
    /// Which routine to run, and which form of it: see [`Routine::opcode`](super::Routine::opcode).
    pub const OPCODE: Self = Self { offset: 0, bytes: 2 };

    /// The sealed results, for the parity: where each lies, and its tiles. A routine has at most two.
    pub const RESULTS: [(Self, Self); 2] = [
        (Self { offset: 18, bytes: 2 }, Self { offset: 22, bytes: 1 }),
        (Self { offset: 20, bytes: 2 }, Self { offset: 23, bytes: 1 }),
    ];

    /// The next operand after this one, aligned to its size, which is a power of two.
    pub(super) const fn then(self, bytes: usize) -> Self {
        let offset = (self.offset + self.bytes + bytes - 1) & !(bytes - 1);
        assert!(offset + bytes <= Self::RESULTS[0].0.offset, "the routine has too many operands");
        Self { offset, bytes }
    }

    /// Its distance from the start of the step, in bytes.
    pub const fn offset(self) -> usize {
        self.offset
    }

    /// Its size in bytes: 1, 2 or 4.
    pub const fn bytes(self) -> usize {
        self.bytes
    }

    /// Its word, and the position and the mask of its bits in there.
    #[inline]
    const fn bits(self) -> (usize, usize, u64) {
        (self.offset / 8, self.offset % 8 * 8, (1 << (8 * self.bytes)) - 1)
    }
}

/// One call of a routine: an opcode and operands, and then a check word.
///
/// A step lies in RAM while it waits, where a bit can flip. That could turn it into a routine that
/// releases its input, or point a release at another number, or wrap a key under known bytes. So the
/// check word is such that the XOR of all four words is all ones, and the assembly refuses a step
/// for which it is not. Any single flipped bit breaks that, and so does a step of zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step(pub Entry);

impl Step {
    /// A step whose operands are all zero.
    #[inline]
    pub const fn new(opcode: u16) -> Self {
        Self([0; 4]).with(Operand::OPCODE, opcode as usize)
    }

    /// This step with another value for `operand`, and the check word to match.
    #[inline]
    pub const fn with(self, operand: Operand, value: usize) -> Self {
        let (Self(mut words), (word, shift, mask)) = (self, operand.bits());
        words[word] = words[word] & !(mask << shift) | (value as u64 & mask) << shift;
        words[WORDS] = !(words[0] ^ words[1] ^ words[2]);
        Self(words)
    }

    /// This step with one more sealed result, of `tiles` at `offset`. A layout that keeps a parity
    /// has only near places, so any other is left out.
    #[inline]
    pub(super) const fn writing(self, offset: usize, tiles: usize) -> Self {
        if offset >= NEAR {
            return self;
        }
        let [first, second] = Operand::RESULTS;
        let (place, size) = if self.get(first.0) == 0 { first } else { second };
        self.with(place, offset).with(size, tiles)
    }

    /// The value of an operand.
    #[inline]
    pub const fn get(&self, operand: Operand) -> usize {
        let (word, shift, mask) = operand.bits();
        (self.0[word] >> shift & mask) as usize
    }

    /// Whether the check word is right.
    pub const fn is_intact(&self) -> bool {
        self.0[0] ^ self.0[1] ^ self.0[2] ^ self.0[WORDS] == u64::MAX
    }
}
