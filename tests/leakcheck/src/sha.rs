//! The instructions of the SHA extensions for SHA-256.
//!
//! They have no VEX form, and so keep the upper lanes of their result, marks and all.

use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::instruction::{Decoded, Operand};
use crate::mark::{Mark, Word};
use crate::Violation;
use iced_x86::Mnemonic::{Sha256msg1, Sha256msg2};
use std::array::from_fn;

impl<B: Bus> Cpu<B> {
    pub(crate) fn execute_sha(&mut self, op: &Decoded) {
        let Operand::Vector(to) = op.operands[0] else {
            return self.fail(Violation::UnknownInstruction);
        };
        let mut mark = Mark::PUBLIC;
        let mut words = |lanes: [Word; 2]| -> [u32; 4] {
            mark = mark.join(lanes[0].mark).join(lanes[1].mark);
            from_fn(|index| (lanes[index / 2].value >> (index % 2 * 32)) as u32)
        };
        let (a, b) = (words(self.get_vector(op, 0)), words(self.get_vector(op, 1)));
        let result = match op.mnemonic {
            Sha256msg1 => {
                let later = [a[1], a[2], a[3], b[0]];
                from_fn(|index| a[index].wrapping_add(small_sigma(later[index], [7, 18, 3])))
            }
            Sha256msg2 => {
                let next = |sum: u32, earlier| sum.wrapping_add(small_sigma(earlier, [17, 19, 10]));
                let first = [next(a[0], b[2]), next(a[1], b[3])];
                [first[0], first[1], next(a[2], first[0]), next(a[3], first[1])]
            }
            _ => {
                let sums = words([self.vector(0)[0], Word::ZERO]);
                let state = [b[3], b[2], a[3], a[2], b[1], b[0], a[1], a[0]];
                let [a, b, _, _, e, f, ..] = round(round(state, sums[0]), sums[1]);
                [f, e, b, a]
            }
        };
        for (lane, [low, high]) in self.vector_mut(to).iter_mut().zip(result.as_chunks().0) {
            *lane = Word { value: u64::from(*high) << 32 | u64::from(*low), mark };
        }
    }
}

fn small_sigma(x: u32, [first, second, shift]: [u32; 3]) -> u32 {
    x.rotate_right(first) ^ x.rotate_right(second) ^ x >> shift
}

/// One round, where `sum` is the round's word plus its constant.
fn round([a, b, c, d, e, f, g, h]: [u32; 8], sum: u32) -> [u32; 8] {
    let sigma = |x: u32, by: [u32; 3]| by.iter().fold(0, |all, &by| all ^ x.rotate_right(by));
    let add = |terms: &[u32]| terms.iter().fold(0u32, |sum, &term| sum.wrapping_add(term));
    let first = add(&[h, sigma(e, [6, 11, 25]), e & f | !e & g, sum]);
    let second = add(&[sigma(a, [2, 13, 22]), a & b | a & c | b & c]);
    [add(&[first, second]), a, b, c, add(&[d, first]), e, f, g]
}
