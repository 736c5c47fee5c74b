//! The vector instructions that move lanes or bytes from one position to another.
//!
//! A lane that a public index moves keeps its exact mark. One that a marked index picks could be
//! any lane of the table, so it takes the marks of them all and of the index, and has no role.

use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::instruction::{Decoded, Operand};
use crate::mark::{Mark, Word};
use crate::Violation;
use iced_x86::Mnemonic::*;
use std::array::from_fn;

impl<B: Bus> Cpu<B> {
    /// The result of `op`, which is unknown if it is not one of these instructions.
    #[inline(always)]
    pub(crate) fn permute<const N: usize>(&mut self, op: &Decoded) -> [Word; N] {
        let field = |shift: usize, bits: u32| op.field(shift, bits);
        // Where the part that the immediate names begins, among the parts of operand `whole`.
        let start = |part: usize, whole: usize| {
            (usize::from(op.immediate) * op.lanes(part)) & (op.lanes(whole) - 1)
        };
        match op.mnemonic {
            Vbroadcasti128 | Vbroadcasti32x4 | Vbroadcasti64x2 => self.pick(op, |lane| lane % 2),
            Vbroadcasti64x4 => self.pick(op, |lane| lane % 4),
            Vextracti128 | Vextracti32x4 | Vextracti64x2 | Vextracti64x4 => {
                self.pick(op, |lane| start(0, 1) + lane)
            }
            Vinserti128 | Vinserti32x4 | Vinserti64x2 | Vinserti64x4 => {
                let part = start(2, 0)..start(2, 0) + op.lanes(2);
                self.pick(
                    op,
                    |lane| if part.contains(&lane) { N + lane - part.start } else { lane },
                )
            }
            Vperm2i128 => self.pick(op, |lane| match field(lane / 2 * 4, 4) {
                8.. => 2 * N,
                block => block / 2 % 2 * N + block % 2 * 2 + lane % 2,
            }),
            Vshufi64x2 => {
                // The low half of the result comes from the first source, the high from the second.
                let (half, bits) = (op.lanes(0) / 2, op.lanes(0) / 4);
                let block = |lane: usize| field(lane / 2 * bits, bits as u32);
                self.pick(op, |lane| usize::from(lane >= half) * N + 2 * block(lane) + lane % 2)
            }
            Vpunpcklqdq => self.pick(op, |lane| lane % 2 * N + lane / 2 * 2),
            Vpunpckhqdq => self.pick(op, |lane| lane % 2 * N + lane / 2 * 2 + 1),
            Valignq => {
                // The first source lies above the second, and the pair is shifted down.
                let (lanes, by) = (op.lanes(0), usize::from(op.immediate) & (op.lanes(0) - 1));
                self.pick(op, |lane| (lane + by).checked_sub(lanes).unwrap_or(N + lane + by))
            }
            Vpermq if matches!(op.operands[2], Operand::Immediate(_)) => {
                self.pick(op, |lane| lane / 4 * 4 + field(lane % 4 * 2, 2))
            }
            Vpermq => self.look_up(op, 1, [2]),
            Vpermt2q => self.look_up(op, 1, [0, 2]),
            Vpermi2q => self.look_up(op, 0, [1, 2]),
            Vpermd => self.look_up_halves(op, 1, [2]),
            Vpermi2d => self.look_up_halves(op, 0, [1, 2]),
            Vpermb => self.look_up_bytes(op),
            Vpmovsxwd => {
                let source = self.get_vector::<N>(op, 1);
                let wide = |short: u64| u64::from(short as i16 as u32);
                let pair = |shorts: u64| wide(shorts >> 16) << 32 | wide(shorts);
                from_fn(|lane| source[lane / 2].map(|shorts| pair(shorts >> (lane % 2 * 32))))
            }
            _ => {
                self.fail(Violation::UnknownInstruction);
                [Word::ZERO; N]
            }
        }
    }

    /// Copies lanes. The first source's are numbered from 0, the second's from `N`, and any higher
    /// number stands for zero.
    #[inline(always)]
    fn pick<const N: usize>(&mut self, op: &Decoded, source: impl Fn(usize) -> usize) -> [Word; N] {
        let all: [[Word; N]; 2] = self.sources(op).into();
        from_fn(|lane| all.as_flattened().get(source(lane)).copied().unwrap_or(Word::ZERO))
    }

    /// Each lane of operand `indices` picks a lane of the operands `tables`, laid end to end.
    fn look_up<const N: usize, const TABLES: usize>(
        &mut self,
        op: &Decoded,
        indices: usize,
        tables: [usize; TABLES],
    ) -> [Word; N] {
        let lanes = op.lanes(0);
        let tables: [[Word; N]; TABLES] = tables.map(|table| self.get_vector(op, table));
        let any = || joined(tables.iter().flat_map(|table| &table[..lanes]));
        self.get_vector(op, indices).map(|index| {
            let position = index.value as usize;
            let picked = tables[(position >> lanes.ilog2()) % TABLES][position & (lanes - 1)];
            match index.mark.is_public() {
                true => picked,
                false => picked.depending_on(index.mark.join(any())),
            }
        })
    }

    /// As [`Cpu::look_up`], for halves of lanes. No lane of the result has a role.
    fn look_up_halves<const N: usize, const TABLES: usize>(
        &mut self,
        op: &Decoded,
        indices: usize,
        tables: [usize; TABLES],
    ) -> [Word; N] {
        let lanes = op.lanes(0);
        let tables: [[Word; N]; TABLES] = tables.map(|table| self.get_vector(op, table));
        let any = || joined(tables.iter().flat_map(|table| &table[..lanes]));
        let half = |index: u64| {
            let position = index as usize / 2;
            let lane = tables[(position >> lanes.ilog2()) % TABLES][position & (lanes - 1)];
            lane.map(|value| value >> (index % 2 * 32)).low(32)
        };
        self.get_vector(op, indices).map(|index| {
            let picked =
                half(index.value >> 32).with(half(index.value), |high, low| high << 32 | low);
            match index.mark.is_public() {
                true => picked,
                false => picked.depending_on(index.mark.join(any())),
            }
        })
    }

    /// Each byte of the first source picks a byte of the second.
    fn look_up_bytes<const N: usize>(&mut self, op: &Decoded) -> [Word; N] {
        let (indices, table) = self.sources::<N>(op);
        let table = &table[..op.lanes(0)];
        indices.map(|index| {
            let positions = index.value.to_le_bytes().map(|at| usize::from(at) % (8 * table.len()));
            let gathered = positions.iter().rev().fold(Word::ZERO, |high, &at| {
                high.with(table[at / 8], |high, lane| high << 8 | lane >> (at % 8 * 8) & 0xff)
            });
            let lane = positions[0] / 8;
            if !index.mark.is_public() {
                gathered.depending_on(index.mark.join(joined(table)))
            } else if positions == from_fn(|byte| 8 * lane + byte) {
                table[lane]
            } else {
                gathered
            }
        })
    }
}

fn joined<'a>(lanes: impl IntoIterator<Item = &'a Word>) -> Mark {
    lanes.into_iter().fold(Mark::PUBLIC, |all, lane| all.join(lane.mark))
}
