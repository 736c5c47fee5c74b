//! The VEX instructions on XMM and YMM registers.
//!
//! Each moves whole 64-bit lanes with their marks, or mixes marks within a lane or a 128-bit block.

use crate::bus::Bus;
use crate::cpu::{Cpu, Vector};
use crate::instruction::{Decoded, Operand};
use crate::mark::{Mark, Word};
use crate::scalar::flag;
use crate::Violation;
use aes::hazmat;
use iced_x86::{Mnemonic::*, RflagsBits};
use std::array::from_fn;

impl<B: Bus> Cpu<B> {
    #[inline]
    pub(crate) fn execute_vector(&mut self, op: &Decoded) {
        let immediate = match op.operands {
            [_, _, Operand::Immediate(value), _] | [.., Operand::Immediate(value)] => value as u8,
            _ => 0,
        };
        let field = |shift: usize, bits: u32| usize::from(immediate >> shift) % (1 << bits);
        let count = u32::from(immediate);
        let by_immediate = matches!(op.operands[2], Operand::Immediate(_));

        let result = match op.mnemonic {
            Vmovq | Vmovd | Vpextrq => {
                let word = match op.mnemonic {
                    Vpextrq => self.get_vector(op, 1)[field(0, 1)],
                    _ => self.get(op, 1).low(if op.mnemonic == Vmovd { 32 } else { 64 }),
                };
                return self.set(op, 0, word);
            }
            Vptest => return self.test(op),

            Vmovdqu | Vmovdqa => self.get_vector(op, 1),
            Vpinsrq => {
                let mut lanes = self.get_vector(op, 1);
                lanes[field(0, 1)] = self.get(op, 2);
                lanes
            }
            Vpbroadcastq => [self.get(op, 1); 4],
            Vpbroadcastd => [self.get(op, 1).low(32).map(|half| half << 32 | half); 4],
            Vbroadcasti128 => self.pick(op, |lane| lane % 2),
            Vextracti128 => self.pick(op, |lane| 2 * field(0, 1) + lane % 2),
            Vpermq => self.pick(op, |lane| field(2 * lane, 2)),
            Vinserti128 => {
                self.pick(op, |lane| if lane / 2 == field(0, 1) { 4 + lane % 2 } else { lane })
            }
            Vperm2i128 => self.pick(op, |lane| match field(lane / 2 * 4, 4) {
                8.. => 8,
                block => block % 4 * 2 + lane % 2,
            }),
            Vpunpcklqdq => self.pick(op, |lane| lane % 2 * 4 + lane / 2 * 2),
            Vpunpckhqdq => self.pick(op, |lane| lane % 2 * 4 + lane / 2 * 2 + 1),
            Vpblendd => {
                let (a, b) = (self.get_vector(op, 1), self.get_vector(op, 2));
                let halves = |low: Word, high| low.low(32).with(high, |l, h| h >> 32 << 32 | l);
                from_fn(|i| [a[i], halves(b[i], a[i]), halves(a[i], b[i]), b[i]][field(2 * i, 2)])
            }
            Vpblendvb => {
                let [a, b, masks] = [1, 2, 3].map(|index| self.get_vector(op, index));
                from_fn(|lane| {
                    let mask = (masks[lane].value >> 7 & 0x0101_0101_0101_0101) * 0xff;
                    let blend = a[lane].with(b[lane], |a, b| a & !mask | b & mask);
                    blend.with(masks[lane], |blend, _| blend)
                })
            }

            Vpxor if op.same(1, 2) => [Word::ZERO; 4],
            Vpcmpeqq | Vpcmpeqd if op.same(1, 2) => {
                self.get_vector(op, 1).map(|_| Word::public(u64::MAX))
            }
            Vpxor => {
                let (a, b) = (self.get_vector(op, 1), self.get_vector(op, 2));
                from_fn(|lane| a[lane].xor(b[lane]))
            }
            Vpand => self.lanes(op, |a, b| a & b),
            Vpandn => self.lanes(op, |a, b| !a & b),
            Vpor => self.lanes(op, |a, b| a | b),
            Vpaddq => self.lanes(op, u64::wrapping_add),
            Vpsubq => self.lanes(op, u64::wrapping_sub),
            Vpmuludq => self.lanes(op, |a, b| u64::from(a as u32) * u64::from(b as u32)),
            Vpcmpeqq => self.lanes(op, |a, b| if a == b { u64::MAX } else { 0 }),
            Vpcmpgtq => self.lanes(op, |a, b| if a as i64 > b as i64 { u64::MAX } else { 0 }),
            Vpsllq if by_immediate => self.lanes(op, |a, _| a.unbounded_shl(count)),
            Vpsrlq if by_immediate => self.lanes(op, |a, _| a.unbounded_shr(count)),
            Vpaddd => self.half_lanes(op, u32::wrapping_add),
            Vpsubd => self.half_lanes(op, u32::wrapping_sub),
            Vpcmpeqd => self.half_lanes(op, |a, b| if a == b { u32::MAX } else { 0 }),
            Vpslld if by_immediate => self.half_lanes(op, |a, _| a.unbounded_shl(count)),
            Vpsrld if by_immediate => self.half_lanes(op, |a, _| a.unbounded_shr(count)),

            Vpslldq => self.blocks(op, |a, _| a.unbounded_shl(8 * count)),
            Vpsrldq => self.blocks(op, |a, _| a.unbounded_shr(8 * count)),
            Vpalignr if count <= 16 => self.blocks(op, |high, low| {
                high.unbounded_shl(128 - 8 * count) | low.unbounded_shr(8 * count)
            }),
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
            Vaesenc => self.blocks(op, round),
            Vaesenclast => {
                let blocks = self.blocks(op, |state, key| last_round(state) ^ key);
                self.mark_encryptions(op, blocks)
            }
            Vaeskeygenassist => self.blocks(op, |a, _| {
                let pair = |word: u128| {
                    // ShiftRows does nothing to four equal columns.
                    let word =
                        last_round(u128::from(word as u32) * (u128::MAX / 0xffff_ffff)) as u32;
                    u128::from(word) | u128::from(word.rotate_right(8) ^ count) << 32
                };
                pair(a >> 32) | pair(a >> 96) << 64
            }),
            _ => return self.fail(Violation::UnknownInstruction),
        };
        self.put_vector(op, 0, result);
    }

    /// The two sources. An instruction with one has zeros as the other.
    #[inline(always)]
    fn sources(&mut self, op: &Decoded) -> (Vector, Vector) {
        let has_two = matches!(op.operands[2], Operand::Vector(_) | Operand::Memory);
        (self.get_vector(op, 1), if has_two { self.get_vector(op, 2) } else { [Word::ZERO; 4] })
    }

    /// Copies lanes: 0 to 3 name the first source's, 4 to 7 the second's, and 8 is zero.
    fn pick(&mut self, op: &Decoded, source_of: impl Fn(usize) -> usize) -> Vector {
        let all: [Vector; 2] = self.sources(op).into();
        from_fn(|lane| all.as_flattened().get(source_of(lane)).copied().unwrap_or(Word::ZERO))
    }

    fn lanes(&mut self, op: &Decoded, operation: impl Fn(u64, u64) -> u64) -> Vector {
        let (a, b) = self.sources(op);
        from_fn(|lane| a[lane].with(b[lane], &operation))
    }

    fn half_lanes(&mut self, op: &Decoded, operation: impl Fn(u32, u32) -> u32) -> Vector {
        let half = |a: u64, b: u64| u64::from(operation(a as u32, b as u32));
        self.lanes(op, |a, b| half(a >> 32, b >> 32) << 32 | half(a, b))
    }

    #[inline]
    fn blocks(&mut self, op: &Decoded, operation: impl Fn(u128, u128) -> u128) -> Vector {
        let (a, b) = self.sources(op);
        let mut result = [Word::ZERO; 4];
        for low in (0..op.bits[0] as usize / 128).map(|block| 2 * block) {
            let mark = a[low].mark.join(a[low + 1].mark).join(b[low].mark).join(b[low + 1].mark);
            let value = operation(block(&a[low..]), block(&b[low..]));
            result[low] = Word { value: value as u64, mark };
            result[low + 1] = Word { value: (value >> 64) as u64, mark };
        }
        result
    }

    /// What a last round yields may be keystream. If not, it is at least no longer the master key.
    fn mark_encryptions(&self, op: &Decoded, mut lanes: Vector) -> Vector {
        for pair in lanes.chunks_exact_mut(2).take(op.bits[0] as usize / 128) {
            let otherwise = if pair[0].mark == Mark::MASTER { Mark::SECRET } else { pair[0].mark };
            let marks = self.memory.recognise(block(pair)).unwrap_or([otherwise; 2]);
            [pair[0].mark, pair[1].mark] = marks;
        }
        lanes
    }

    fn test(&mut self, op: &Decoded) {
        let (a, b) = (self.get_vector(op, 0), self.get_vector(op, 1));
        let any = |operation: fn(u64, u64) -> u64| {
            let lanes = (0..op.bits[0] as usize / 64).map(|lane| a[lane].with(b[lane], operation));
            lanes.fold(Word::ZERO, |any, lane| any.with(lane, |a, b| a | b))
        };
        let (both, only_second) = (any(|a, b| a & b), any(|a, b| !a & b));
        let flags =
            flag(RflagsBits::ZF, both.value == 0) | flag(RflagsBits::CF, only_second.value == 0);
        self.set_flags(op, flags, both.mark);
    }
}

fn block(lanes: &[Word]) -> u128 {
    u128::from(lanes[1].value) << 64 | u128::from(lanes[0].value)
}

fn round(state: u128, key: u128) -> u128 {
    let mut state = state.to_le_bytes().into();
    hazmat::cipher_round(&mut state, &key.to_le_bytes().into());
    u128::from_le_bytes(state.into())
}

/// ShiftRows and SubBytes.
fn last_round(state: u128) -> u128 {
    let mut state = round(state, 0).to_le_bytes().into();
    hazmat::inv_mix_columns(&mut state);
    u128::from_le_bytes(state.into())
}
