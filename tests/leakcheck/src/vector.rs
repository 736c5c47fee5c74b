//! The instructions on XMM, YMM and ZMM registers.
//!
//! Each moves whole 64-bit lanes with their marks, or mixes marks within a lane or a 128-bit block.
//! The code is compiled twice: with `N` = 4 lanes for VEX, and with 8 for EVEX. It computes all `N`
//! lanes, and those past the width of the destination are dropped when that is written.

use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::instruction::{Decoded, Operand, LANES};
use crate::mark::{Mark, Word};
use crate::rounds::{inverse_round, last_round, on_bytes, round, sub_word};
use crate::scalar::flag;
use crate::Violation;
use aes::hazmat;
use iced_x86::{Mnemonic::*, RflagsBits};
use std::array::from_fn;

/// The bits of each factor that the multiply-add instructions of IFMA use.
const LIMB_BITS: u32 = 52;

impl<B: Bus> Cpu<B> {
    #[inline(never)]
    pub(crate) fn execute_vector<const N: usize>(&mut self, op: &Decoded) {
        let field = |shift: usize, bits: u32| op.field(shift, bits);
        let count = u32::from(op.immediate);
        let by_immediate = || matches!(op.operands[2], Operand::Immediate(_));

        let result: [Word; N] = match op.mnemonic {
            // It does not reach ZMM16-31.
            Vzeroall => return (0..16).for_each(|number| self.set_vector(number, &[])),
            Vzeroupper => {
                return (0..16).for_each(|number| {
                    let [low, high, ..] = *self.vector(number);
                    self.set_vector(number, &[low, high]);
                })
            }
            Sha256msg1 | Sha256msg2 | Sha256rnds2 => return self.execute_sha(op),
            // It has no VEX form, and so keeps the upper lanes, marks and all.
            Movq2dq => {
                let (word, Operand::Vector(to)) = (self.get(op, 1), op.operands[0]) else {
                    return self.fail(Violation::UnknownInstruction);
                };
                return self.vector_mut(to)[..2].copy_from_slice(&[word, Word::ZERO]);
            }
            Vmovq | Vmovd | Vpextrq | Movdq2q => {
                let word = match op.mnemonic {
                    Vpextrq => self.get_vector::<2>(op, 1)[field(0, 1)],
                    _ => self.get(op, 1).low(if op.mnemonic == Vmovd { 32 } else { 64 }),
                };
                return self.set(op, 0, word);
            }
            Vaesenc => return self.aes_round(op),
            Vptest => return self.test::<N>(op),

            Vmovdqu | Vmovdqa | Vmovdqu8 | Vmovdqu32 | Vmovdqu64 | Vmovdqa32 | Vmovdqa64 => {
                self.get_selected(op)
            }
            Vpinsrq => {
                let mut lanes = self.get_vector(op, 1);
                lanes[field(0, 1)] = self.get(op, 2);
                lanes
            }
            Vpbroadcastq => [self.get(op, 1); N],
            Vpbroadcastd => [self.get(op, 1).repeated(32); N],
            // The writemask does the blending.
            Vpblendmq => self.sources(op).1,
            Vpblendd => {
                let (a, b) = self.sources::<N>(op);
                let halves = |low: Word, high| low.low(32).with(high, |l, h| h >> 32 << 32 | l);
                from_fn(|i| [a[i], halves(b[i], a[i]), halves(a[i], b[i]), b[i]][field(2 * i, 2)])
            }
            Vpblendvb => {
                let [a, b, masks] = [1, 2, 3].map(|index| self.get_vector::<N>(op, index));
                from_fn(|lane| {
                    let mask = (masks[lane].value >> 7 & 0x0101_0101_0101_0101) * 0xff;
                    let blend = a[lane].with(b[lane], |a, b| a & !mask | b & mask);
                    blend.depending_on(masks[lane].mark)
                })
            }

            Vpxor | Vpxord | Vpxorq if op.same(1, 2) => self.constant(op, 0),
            Vpcmpeqq | Vpcmpeqd if op.same(1, 2) => self.constant(op, u64::MAX),
            Vpxor | Vpxord | Vpxorq => {
                let (a, b) = self.sources::<N>(op);
                from_fn(|lane| a[lane].xor(b[lane]))
            }
            Vpand | Vpandd | Vpandq => self.lanes(op, |a, b| a & b),
            Vpandn | Vpandnd | Vpandnq => self.lanes(op, |a, b| !a & b),
            Vpor | Vpord | Vporq => self.lanes(op, |a, b| a | b),
            Vpternlogq => self.ternary_logic(op),
            Vpaddq => self.lanes(op, u64::wrapping_add),
            Vpsubq => self.lanes(op, u64::wrapping_sub),
            Vpmuludq => self.lanes(op, |a, b| u64::from(a as u32) * u64::from(b as u32)),
            Vpmuldq => self.lanes(op, |a, b| (i64::from(a as i32) * i64::from(b as i32)) as u64),
            Vpcmpeqq => self.lanes(op, |a, b| if a == b { u64::MAX } else { 0 }),
            Vpcmpgtq => self.lanes(op, |a, b| if a as i64 > b as i64 { u64::MAX } else { 0 }),
            Vpmadd52luq => self.multiply_add(op, 0),
            Vpmadd52huq => self.multiply_add(op, LIMB_BITS),
            Vpsllq => self.shift_lanes(op, u64::unbounded_shl),
            Vpsrlq => self.shift_lanes(op, u64::unbounded_shr),
            Vpsraq => self.shift_lanes(op, |a, by| (a as i64).unbounded_shr(by) as u64),
            Vpsllvq => self.lanes(op, |a, by| a.unbounded_shl(by.min(64) as u32)),
            Vpsrlvq => self.lanes(op, |a, by| a.unbounded_shr(by.min(64) as u32)),
            Vprolq => self.lanes(op, |a, _| a.rotate_left(count)),
            Vprorq => self.lanes(op, |a, _| a.rotate_right(count)),
            Vpaddd => self.half_lanes(op, u32::wrapping_add),
            Vpsubd => self.half_lanes(op, u32::wrapping_sub),
            Vpmulld => self.half_lanes(op, u32::wrapping_mul),
            Vpabsd => self.half_lanes(op, |a, _| (a as i32).unsigned_abs()),
            Vpsllvd => self.half_lanes(op, u32::unbounded_shl),
            Vpsrlvd => self.half_lanes(op, u32::unbounded_shr),
            Vpcmpeqd => self.half_lanes(op, |a, b| if a == b { u32::MAX } else { 0 }),
            Vpslld if by_immediate() => self.half_lanes(op, |a, _| a.unbounded_shl(count)),
            Vpsrld if by_immediate() => self.half_lanes(op, |a, _| a.unbounded_shr(count)),
            Vpsrad if by_immediate() => {
                self.half_lanes(op, |a, _| (a as i32).unbounded_shr(count) as u32)
            }

            Vpslldq => self.blocks(op, |a, _| a.unbounded_shl(8 * count)),
            Vpsrldq => self.blocks(op, |a, _| a.unbounded_shr(8 * count)),
            Vpalignr if count <= 16 => self.blocks(op, |high, low| {
                high.unbounded_shl(128 - 8 * count) | low.unbounded_shr(8 * count)
            }),
            Vpalignr => self.blocks(op, |high, _| high.unbounded_shr(8 * count - 128)),
            Vpshufd => self.blocks(op, |a, _| {
                (0..4).map(|i| u128::from((a >> (32 * field(2 * i, 2))) as u32) << (32 * i)).sum()
            }),
            Vpshufb => self.blocks(op, |a, indices| {
                let byte = |i: u8| if i < 0x80 { a.to_le_bytes()[usize::from(i % 16)] } else { 0 };
                u128::from_le_bytes(indices.to_le_bytes().map(byte))
            }),
            Vpclmulqdq => self.blocks(op, |a, b| {
                let [a, b] = [a >> (64 * field(0, 1)), b >> (64 * field(4, 1))].map(|x| x as u64);
                (0..64).fold(0, |sum, i| sum ^ u128::from(a * (b >> i & 1)) << i)
            }),
            Vaesenclast => {
                let blocks = self.blocks(op, |state, key| last_round(state) ^ key);
                self.mark_encryptions(op, blocks)
            }
            Vaesdec => self.blocks(op, |state, key| inverse_round(state) ^ key),
            Vaesdeclast => self
                .blocks(op, |state, key| on_bytes(inverse_round(state), hazmat::mix_columns) ^ key),
            Vaesimc => self.blocks(op, |key, _| on_bytes(key, hazmat::inv_mix_columns)),
            Vaeskeygenassist => self.blocks(op, |a, _| {
                let pair = |word: u128| {
                    let word = sub_word(word as u32);
                    u128::from(word) | u128::from(word.rotate_right(8) ^ count) << 32
                };
                pair(a >> 32) | pair(a >> 96) << 64
            }),
            _ => self.permute(op),
        };
        self.put_selected(op, result);
    }

    /// The result of an idiom that names one register twice, and does not depend on its value.
    fn constant<const N: usize>(&mut self, op: &Decoded, value: u64) -> [Word; N] {
        self.get_vector(op, 1).map(|_| Word::public(value))
    }

    #[inline(always)]
    fn lanes<const N: usize>(
        &mut self,
        op: &Decoded,
        operation: impl Fn(u64, u64) -> u64,
    ) -> [Word; N] {
        let (a, b) = self.sources::<N>(op);
        from_fn(|lane| a[lane].with(b[lane], &operation))
    }

    fn half_lanes<const N: usize>(
        &mut self,
        op: &Decoded,
        operation: impl Fn(u32, u32) -> u32,
    ) -> [Word; N] {
        let half = |a: u64, b: u64| u64::from(operation(a as u32, b as u32));
        self.lanes(op, |a, b| half(a >> 32, b >> 32) << 32 | half(a, b))
    }

    /// Shifts every lane by one count: the immediate, or the lowest lane of the second source.
    #[inline(always)]
    fn shift_lanes<const N: usize>(
        &mut self,
        op: &Decoded,
        shift: impl Fn(u64, u32) -> u64,
    ) -> [Word; N] {
        let count = match op.operands[2] {
            Operand::Immediate(_) => Word::public(op.immediate.into()),
            _ => self.get_vector::<2>(op, 2)[0],
        };
        let lanes = self.get_vector::<N>(op, 1);
        from_fn(|lane| lanes[lane].with(count, |a, by| shift(a, by.min(64) as u32)))
    }

    /// Adds to each lane the 52 bits of the sources' product from bit `shift` up.
    #[inline(always)]
    fn multiply_add<const N: usize>(&mut self, op: &Decoded, shift: u32) -> [Word; N] {
        let limb = |value: u64| value & ((1 << LIMB_BITS) - 1);
        let part = |a, b| limb(((u128::from(limb(a)) * u128::from(limb(b))) >> shift) as u64);
        let (sums, (a, b)) = (self.get_vector::<N>(op, 0), self.sources::<N>(op));
        from_fn(|lane| sums[lane].with(a[lane].with(b[lane], part), u64::wrapping_add))
    }

    /// The immediate is a truth table. The destination gives the highest bit of the index into it,
    /// and the second source the lowest. An operand that the table ignores passes on no mark.
    fn ternary_logic<const N: usize>(&mut self, op: &Decoded) -> [Word; N] {
        let table = op.immediate;
        let [a, b, c] = [(0, 4, 0x0f), (1, 2, 0x33), (2, 1, 0x55)].map(|(operand, weight, low)| {
            let lanes = self.get_vector::<N>(op, operand);
            let is_ignored = (table ^ table >> weight) & low == 0;
            if is_ignored {
                [Word::ZERO; N]
            } else {
                lanes
            }
        });
        let entry: [u64; 8] = from_fn(|index| u64::from(table >> index & 1).wrapping_neg());
        let choose = |by: Word, zero: u64, one: u64| zero & !by.value | one & by.value;
        from_fn(|lane| {
            let (a, b, c) = (a[lane], b[lane], c[lane]);
            let pair = |first: usize| choose(c, entry[first], entry[first + 1]);
            let half = |first: usize| choose(b, pair(first), pair(first + 2));
            Word { value: choose(a, half(0), half(4)), mark: a.mark.join(b.mark).join(c.mark) }
        })
    }

    #[inline(always)]
    fn blocks<const N: usize>(
        &mut self,
        op: &Decoded,
        operation: impl Fn(u128, u128) -> u128,
    ) -> [Word; N] {
        let (a, b) = self.sources::<N>(op);
        let mut result = [Word::ZERO; N];
        for low in (0..op.lanes(0)).step_by(2) {
            [result[low], result[low + 1]] = mix(&a[low..], &b[low..], &operation);
        }
        result
    }

    /// Most vector instructions in a trace are this one, so it works on the registers in place. It
    /// has no writemask, and each block of the result depends only on that block of the sources.
    #[inline(always)]
    fn aes_round(&mut self, op: &Decoded) {
        let [Operand::Vector(to), Operand::Vector(state), Operand::Vector(key), _] = op.operands
        else {
            let result = self.blocks::<LANES>(op, round);
            return self.put_vector(op, 0, result);
        };
        for index in 0..LANES / 2 {
            let mut pair = |number| self.vector(number).as_chunks::<2>().0[index];
            let is_used = 2 * index < op.lanes(0);
            let result =
                if is_used { mix(&pair(state), &pair(key), round) } else { [Word::ZERO; 2] };
            self.vector_mut(to).as_chunks_mut().0[index] = result;
        }
    }

    /// What a last round yields may be keystream. If not, it is at least no longer the master key.
    fn mark_encryptions<const N: usize>(&self, op: &Decoded, mut lanes: [Word; N]) -> [Word; N] {
        for pair in lanes.chunks_exact_mut(2).take(op.bits[0] as usize / 128) {
            let otherwise = if pair[0].mark == Mark::MASTER { Mark::SECRET } else { pair[0].mark };
            let marks = self.memory.recognise(block(pair)).unwrap_or([otherwise; 2]);
            [pair[0].mark, pair[1].mark] = marks;
        }
        lanes
    }

    fn test<const N: usize>(&mut self, op: &Decoded) {
        let (a, b) = (self.get_vector::<N>(op, 0), self.get_vector::<N>(op, 1));
        let any = |operation: fn(u64, u64) -> u64| {
            let lanes = (0..op.lanes(0)).map(|lane| a[lane].with(b[lane], operation));
            lanes.fold(Word::ZERO, |any, lane| any.with(lane, |a, b| a | b))
        };
        let (both, only_second) = (any(|a, b| a & b), any(|a, b| !a & b));
        let flags =
            flag(RflagsBits::ZF, both.value == 0) | flag(RflagsBits::CF, only_second.value == 0);
        self.set_flags(op, flags, both.mark);
    }
}

/// The block that `operation` makes of the first blocks of `a` and `b`.
#[inline(always)]
fn mix(a: &[Word], b: &[Word], operation: impl Fn(u128, u128) -> u128) -> [Word; 2] {
    let mark = a[0].mark.join(a[1].mark).join(b[0].mark).join(b[1].mark);
    let value = operation(block(a), block(b));
    [Word { value: value as u64, mark }, Word { value: (value >> 64) as u64, mark }]
}

fn block(lanes: &[Word]) -> u128 {
    u128::from(lanes[1].value) << 64 | u128::from(lanes[0].value)
}
