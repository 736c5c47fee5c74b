//! Numbers as 52-bit digits in ZMM registers, and the way there from 64-bit limbs and back.
//!
//! A register has eight *words* of 64 bits. The numbers of a [`Batch`] have their digits in alternate
//! words, so one instruction works on the same digits of all of them. Words past the last digit are
//! zero.

use crate::asm::{Asm, Gpr, Vector, K, R10, RAX, RBX, RCX, RDX};
use std::collections::BTreeSet;
use tinkey_registers::step::{Batch, DIGIT_BITS};

pub(super) const WORDS: usize = 8;
pub(super) const DIGIT_MASK: u64 = (1 << DIGIT_BITS) - 1;

/// The numbers of a batch, as digits.
pub(crate) struct Digits<'a> {
    asm: &'a Asm,
    pub(super) batch: Batch,
    pub(super) registers: Vec<Vector<'a>>,
}

impl<'a> Digits<'a> {
    /// Claims the registers, whatever they hold.
    pub(crate) fn new(asm: &'a Asm, batch: Batch) -> Self {
        Self { asm, batch, registers: asm.vector_list(Radix::digits(batch).registers()) }
    }

    /// The numbers in these tiles, times `2^shift`.
    pub(crate) fn from_limbs(
        asm: &'a Asm,
        batch: Batch,
        limbs: &[Vector<'_>],
        shift: usize,
    ) -> Self {
        let (digits, mask) = (Self::new(asm, batch), asm.constant(&[DIGIT_MASK; WORDS]));
        convert(
            asm,
            (Radix::limbs(batch), limbs),
            (Radix::digits(batch), &digits.registers),
            shift,
        );
        digits.registers.iter().for_each(|words| _ = asm.vpandq(words.zmm(), words.zmm(), mask));
        digits
    }

    /// The tiles of the numbers. Bits that do not fit them are dropped.
    pub(crate) fn to_limbs(&self) -> Vec<Vector<'a>> {
        let (from, to) = (Radix::digits(self.batch), Radix::limbs(self.batch));
        let limbs = self.asm.vector_list(to.registers());
        convert(self.asm, (from, &self.registers), (to, &limbs), 0);
        limbs
    }

    pub(crate) fn copy_from(&self, other: &Self) {
        for (to, from) in self.registers.iter().zip(&other.registers) {
            self.asm.vmovdqa64(to.zmm(), from.zmm());
        }
    }

    /// Puts digit `index` of each number into all of that number's words of `to`.
    pub(super) fn spread(&self, index: usize, to: &Vector<'_>) {
        let word = index * self.batch.numbers();
        let (from, word) = (&self.registers[word / WORDS], word % WORDS);
        match (self.batch.numbers(), word) {
            (1, 0) => _ = self.asm.vpbroadcastq(to.zmm(), from),
            (1, 1..) => {
                to.load_all(word as u64);
                self.asm.vpermq(to.zmm(), to.zmm(), from.zmm());
            }
            (2, _) => to.spread_lane(from.zmm(), word / 2),
            (numbers, _) => unreachable!("no batch has {numbers} numbers"),
        }
    }

    /// Moves the digits of one register down by one, which divides the numbers once all have moved from
    /// the lowest up. The top register takes its new digits from `zero`.
    pub(super) fn move_down(&self, register: usize, zero: &Vector<'_>) {
        let (own, above) = (&self.registers[register], self.registers.get(register + 1));
        self.asm.valignq(own.zmm(), above.unwrap_or(zero).zmm(), own.zmm(), self.batch.numbers());
    }

    /// The registers of twice the numbers, but for the first. A word may have a stray bit above its digit.
    pub(super) fn doubled_above_first(&self) -> Vec<Vector<'a>> {
        let doubled = |pair: &[Vector<'_>]| {
            let (asm, result, own) = (self.asm, self.asm.vector(), pair[1].zmm());
            let twice = result.zmm();
            asm.valignq(twice, own, pair[0].zmm(), WORDS - self.batch.numbers());
            asm.vpsrlq(twice, twice, DIGIT_BITS - 1)
                .vpaddq(twice, twice, own)
                .vpaddq(twice, twice, own);
            result
        };
        self.registers.windows(2).map(doubled).collect()
    }

    /// Carries what each word has above 52 bits into the next digits, without a branch. A carry out
    /// of the last digit goes into the words past it, or is lost.
    ///
    /// Uses `rax`, `rbx`, `rcx`, `rdx` and `r10`.
    pub(super) fn propagate_carries(&self) {
        let (asm, mask) = (self.asm, &self.asm.vector());
        mask.load_all(DIGIT_MASK);
        self.carry_once(mask);

        // Now a word exceeds the mask by 12 bits at most, so it passes on 0 or 1. It *generates* a
        // carry if it is above the mask, and *propagates* one if it equals the mask.
        const ABOVE: i32 = 6;
        const EQUAL: i32 = 0;
        let (generates, propagates, bits) = (RAX, RBX, RCX);
        asm.clear(generates).clear(propagates);
        for (index, digits) in self.registers.iter().enumerate() {
            for (all, flags, relation) in [(generates, K[1], ABOVE), (propagates, K[2], EQUAL)] {
                asm.vpcmpuq(flags, digits.zmm(), mask.zmm(), relation)
                    .kmovw_out(bits.dword(), flags);
                asm.shl(bits, WORDS * index).or(all, bits);
            }
        }
        let (receives, one) = (self.ripple(generates, propagates), &asm.vector());
        one.load_all(1);
        for digits in self.registers.iter().map(Vector::zmm) {
            asm.kmovw_in(K[1], receives.dword()).shr(receives, WORDS);
            asm.vpaddq_masked(digits.only(K[1]), digits, one.zmm()).vpandq(
                digits,
                digits,
                mask.zmm(),
            );
        }
    }

    /// Adds the top 12 bits of each word to the next digit, all at once.
    fn carry_once(&self, mask: &Vector<'_>) {
        let (asm, tops) = (self.asm, self.asm.vectors::<2>());
        tops[1].clear_all();
        for (index, digits) in self.registers.iter().map(Vector::zmm).enumerate() {
            let (own, below) = (tops[index % 2].zmm(), tops[(index + 1) % 2].zmm());
            asm.vpsrlq(own, digits, DIGIT_BITS).vpandq(digits, digits, mask.zmm());
            asm.valignq(below, own, below, WORDS - self.batch.numbers())
                .vpaddq(digits, digits, below);
        }
    }

    /// Given a bit for each word in `generates` and `propagates`, returns a register with a bit for
    /// each word that receives a carry.
    ///
    /// An integer addition ripples just so: the bits that change in `propagates + 2 generates` are
    /// those that receive one. The words of another number are made to propagate, and so are passed.
    fn ripple(&self, generates: Gpr, propagates: Gpr) -> Gpr {
        let (asm, numbers, (receives, sum, path)) =
            (self.asm, self.batch.numbers(), (RDX, RCX, R10));
        if numbers == 1 {
            asm.add(generates, generates).add(generates, propagates).xor(generates, propagates);
            return generates;
        }
        asm.clear(receives);
        for number in 0..numbers {
            let own: u64 = (number..64).step_by(numbers).map(|word| 1 << word).sum();
            let [own, others] = [own, !own].map(|words| asm.constant(&[words]));
            asm.mov(path, propagates).or(path, others);
            asm.mov(sum, generates).and(sum, own).add(sum, sum);
            asm.add(sum, path).xor(sum, path).and(sum, own).or(receives, sum);
        }
        receives
    }
}

/// How the numbers of a batch are cut into the words of some registers.
#[derive(Clone, Copy)]
struct Radix {
    /// The bits in each word.
    bits: usize,
    /// The words of each number.
    len: usize,
    numbers: usize,
    /// The distances between two words of a number, and between two numbers.
    strides: [usize; 2],
}

impl Radix {
    fn limbs(batch: Batch) -> Self {
        let len = WORDS * batch.tiles();
        Self { bits: 64, len, numbers: batch.numbers(), strides: [1, len] }
    }

    fn digits(batch: Batch) -> Self {
        let numbers = batch.numbers();
        Self { bits: DIGIT_BITS, len: batch.digits(), numbers, strides: [numbers, 1] }
    }

    fn registers(self) -> usize {
        (self.len * self.numbers).div_ceil(WORDS)
    }

    /// Where word `index` of `number` lies, counting the words of all registers.
    fn position(self, number: usize, index: usize) -> usize {
        index * self.strides[0] + number * self.strides[1]
    }
}

/// A word of the source that has bits for a word of the result.
#[derive(Clone, Copy)]
struct Part {
    position: usize,
    /// How far it must be shifted.
    distance: usize,
}

/// A word of the result is made of up to three words of the source. The first is shifted right, and
/// the others left.
type Parts = [Option<Part>; 3];

/// The parts of each word of the result, if the numbers are multiplied by `2^shift` on the way.
fn plan(from: Radix, to: Radix, shift: usize) -> Vec<Parts> {
    let mut words = vec![Parts::default(); WORDS * to.registers()];
    for (number, index) in (0..to.numbers).flat_map(|n| (0..to.len).map(move |i| (n, i))) {
        let (parts, start, mut next_left) =
            (&mut words[to.position(number, index)], index * to.bits, 1);
        for source in 0..from.len {
            let (position, source_start) =
                (from.position(number, source), source * from.bits + shift);
            if source_start <= start && start < source_start + from.bits {
                parts[0] = Some(Part { position, distance: start - source_start });
            } else if start < source_start && source_start < start + to.bits {
                parts[next_left] = Some(Part { position, distance: source_start - start });
                next_left += 1;
            }
        }
    }
    words
}

/// Cuts numbers into other words. A word of the result may have stray bits above its radix.
fn convert(
    asm: &Asm,
    (from, sources): (Radix, &[Vector<'_>]),
    (to, results): (Radix, &[Vector<'_>]),
    shift: usize,
) {
    let scratch = &asm.vector();
    for (result, words) in results.iter().zip(plan(from, to, shift).chunks(WORDS)) {
        for kind in 0..3 {
            let parts: Vec<_> = words.iter().map(|parts| parts[kind]).collect();
            // A shift by 64 clears the words that have no such part.
            let distances: Vec<_> =
                parts.iter().map(|part| part.map_or(64, |part| part.distance as u64)).collect();
            if kind == 0 {
                gather(asm, result, sources, &parts);
                asm.vpsrlvq(result.zmm(), result.zmm(), asm.constant(&distances));
            } else if parts.iter().any(Option::is_some) {
                gather(asm, scratch, sources, &parts);
                asm.vpsllvq(scratch.zmm(), scratch.zmm(), asm.constant(&distances));
                asm.vporq(result.zmm(), result.zmm(), scratch.zmm());
            }
        }
    }
}

/// Copies each of `parts` to its word of `to`. The other words mean nothing.
fn gather(asm: &Asm, to: &Vector<'_>, sources: &[Vector<'_>], parts: &[Option<Part>]) {
    let register = |part: &Option<Part>| part.map(|part| part.position / WORDS);
    let word = |part: &Option<Part>| part.map_or(0, |part| (part.position % WORDS) as u64);
    let indices = &asm.vector();
    asm.vmovdqu64(indices.zmm(), asm.constant(&parts.iter().map(word).collect::<Vec<_>>()));
    let used: BTreeSet<_> = parts.iter().filter_map(register).collect();
    for (count, source) in used.into_iter().enumerate() {
        if count == 0 {
            asm.vpermq(to.zmm(), indices.zmm(), sources[source].zmm());
        } else {
            let is_there = |&word: &usize| register(&parts[word]) == Some(source);
            asm.set_mask(K[1], (0..WORDS).filter(is_there).map(|word| 1 << word).sum());
            asm.vpermq(to.zmm().only(K[1]), indices.zmm(), sources[source].zmm());
        }
    }
}
