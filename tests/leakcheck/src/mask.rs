//! The instructions that write or test a mask register, k0 to k7. Each of those has one mark.

use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::instruction::{Decoded, LANES};
use crate::mark::Word;
use crate::scalar::flag;
use crate::Violation;
use iced_x86::{Mnemonic::*, RflagsBits};

impl<B: Bus> Cpu<B> {
    pub(crate) fn execute_mask(&mut self, op: &Decoded) {
        let (bits, count) = (op.bits[0], u32::from(op.immediate));
        let result = match op.mnemonic {
            Kmovb | Kmovw | Kmovd | Kmovq => self.get(op, 1),
            Knotb | Knotw | Knotd | Knotq => self.get(op, 1).map(|a| !a),
            Kxorb | Kxorw | Kxord | Kxorq => self.difference(op),
            Kxnorb | Kxnorw | Kxnord | Kxnorq => self.difference(op).map(|a| !a),
            Korb | Korw | Kord | Korq => self.combine(op, |a, b| a | b),
            Kandb | Kandw | Kandd | Kandq => self.combine(op, |a, b| a & b),
            Kandnb | Kandnw | Kandnd | Kandnq => self.combine(op, |a, b| !a & b),
            Kaddb | Kaddw | Kaddd | Kaddq => self.combine(op, u64::wrapping_add),
            Kshiftlb | Kshiftlw | Kshiftld | Kshiftlq => {
                self.get(op, 1).map(|a| a.unbounded_shl(count))
            }
            Kshiftrb | Kshiftrw | Kshiftrd | Kshiftrq => {
                self.get(op, 1).map(|a| a.unbounded_shr(count))
            }
            Kunpckbw | Kunpckwd | Kunpckdq => {
                let half = bits / 2;
                self.combine(op, |high, low| high << half | low & ((1 << half) - 1))
            }
            Kortestb | Kortestw | Kortestd | Kortestq => {
                return self.test_masks(op, |a, b| a | b, |a, b| !(a | b));
            }
            Ktestb | Ktestw | Ktestd | Ktestq => {
                return self.test_masks(op, |a, b| a & b, |a, b| !a & b);
            }

            Vpcmpeqd => self.compare(op, 32, |a, b| a == b),
            Vpcmpeqq => self.compare(op, 64, |a, b| a == b),
            Vpcmpgtq => self.compare(op, 64, |a, b| a as i64 > b as i64),
            Vpcmpq => self.compare(op, 64, |a, b| holds(op.immediate, a as i64, b as i64)),
            Vpcmpuq => self.compare(op, 64, |a, b| holds(op.immediate, a, b)),
            Vptestmq => self.compare(op, 64, |a, b| a & b != 0),
            Vptestnmq => self.compare(op, 64, |a, b| a & b == 0),
            _ => return self.fail(Violation::UnknownInstruction),
        };
        self.set(op, 0, result);
    }

    fn combine(&mut self, op: &Decoded, operation: impl FnOnce(u64, u64) -> u64) -> Word {
        self.get(op, 1).with(self.get(op, 2), operation)
    }

    /// The XOR of the sources. That of a register with itself is a public zero.
    fn difference(&mut self, op: &Decoded) -> Word {
        let difference = self.combine(op, |a, b| a ^ b);
        if op.same(1, 2) {
            Word::ZERO
        } else {
            difference
        }
    }

    /// Sets the zero flag if `zero` gives zero, and the carry flag if `carry` does.
    fn test_masks(&mut self, op: &Decoded, zero: fn(u64, u64) -> u64, carry: fn(u64, u64) -> u64) {
        let (a, b) = (self.get(op, 0), self.get(op, 1));
        let [zero, carry] = [zero, carry].map(|operation| a.with(b, operation).low(op.bits[0]));
        let flags = flag(RflagsBits::ZF, zero.value == 0) | flag(RflagsBits::CF, carry.value == 0);
        self.set_flags(op, flags, zero.mark);
    }

    /// One bit for each element of `bits`. Those that the writemask leaves out are zero.
    #[inline(always)]
    fn compare(&mut self, op: &Decoded, bits: usize, test: impl Fn(u64, u64) -> bool) -> Word {
        let selector = match op.writemask::<LANES>() {
            Some(writemask) => self.selector(op, writemask),
            None => Word::public(u64::MAX),
        };
        let (a, b) = self.sources::<LANES>(op);
        let could_count =
            |index: &usize| selector.value >> index & 1 == 1 || !selector.mark.is_public();
        let all =
            (0..op.bits[1] as usize / bits).filter(could_count).fold(Word::ZERO, |all, index| {
                let (lane, shift) = (index * bits / 64, index * bits % 64);
                let element = |value: u64| value >> shift & u64::MAX >> (64 - bits);
                let bit = a[lane].with(b[lane], |a, b| test(element(a), element(b)).into());
                all.with(bit, |all, bit| all | bit << index)
            });
        all.with(selector, |all, selector| all & selector)
    }
}

/// Whether the comparison that `predicate` encodes holds. Its third bit negates the other two.
fn holds<T: Ord>(predicate: u8, a: T, b: T) -> bool {
    [a == b, a < b, a <= b, false][usize::from(predicate & 3)] != (predicate & 4 != 0)
}
