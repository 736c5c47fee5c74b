//! How an EVEX instruction's writemask decides which elements of its result are written.
//!
//! A public mask picks whole lanes with their exact marks. A marked mask could have picked either
//! candidate for any lane, so each lane takes the marks of both and of the mask, and has no role.

use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::instruction::{Decoded, Operand, Writemask};
use crate::mark::Word;
use crate::Violation;
use iced_x86::Mnemonic;
use std::array::from_fn;

impl<B: Bus> Cpu<B> {
    /// The writemask's value. Beside a memory operand it decides which bytes are touched, so there
    /// it is part of the address.
    #[inline]
    pub(crate) fn selector(&mut self, op: &Decoded, writemask: Writemask) -> Word {
        let selector = self.mask(writemask.register);
        if op.operands.contains(&Operand::Memory) {
            self.require_public(selector.mark, Violation::SecretAddress);
        }
        selector
    }

    /// The source of a move. A lane of memory of which the mask selects nothing is not read.
    #[inline(always)]
    pub(crate) fn get_selected<const N: usize>(&mut self, op: &Decoded) -> [Word; N] {
        let (Some(writemask), Operand::Memory) = (op.writemask::<N>(), op.operands[1]) else {
            return self.get_vector(op, 1);
        };
        let (selector, address) = (self.selector(op, writemask), self.address_to_read(op));
        from_fn(|lane| match selected_bits(writemask, selector, lane) {
            1.. if lane < op.lanes(1) => {
                self.load_word(op, address.wrapping_add(8 * lane as u64), 8)
            }
            _ => Word::ZERO,
        })
    }

    /// Writes `result` to the first operand, under the writemask if there is one.
    #[inline(always)]
    pub(crate) fn put_selected<const N: usize>(&mut self, op: &Decoded, result: [Word; N]) {
        let Some(writemask) = op.writemask::<N>() else {
            return self.put_vector(op, 0, result);
        };
        let selector = self.selector(op, writemask);
        if op.operands[0] == Operand::Memory {
            return self.store_selected(op, writemask, selector, &result);
        }
        // A blend takes the other elements from its first source, not from its destination.
        let kept = usize::from(op.mnemonic == Mnemonic::Vpblendmq);
        let old: [Word; N] =
            if writemask.is_zeroing { [Word::ZERO; N] } else { self.get_vector(op, kept) };
        let merged: [Word; N] = from_fn(|lane| {
            match (selected_bits(writemask, selector, lane), selector.mark.is_public()) {
                (0, true) => old[lane],
                (u64::MAX, true) => result[lane],
                (bits, _) => old[lane]
                    .with(result[lane], |old, new| old & !bits | new & bits)
                    .depending_on(selector.mark),
            }
        });
        self.put_vector(op, 0, merged);
    }

    fn store_selected(&mut self, op: &Decoded, mask: Writemask, selector: Word, lanes: &[Word]) {
        let address = self.address_to_write(op);
        let element = u32::from(mask.element_bits);
        for (lane, &word) in lanes.iter().enumerate().take(op.lanes(0)) {
            let bits = selected_bits(mask, selector, lane);
            let address = address.wrapping_add(8 * lane as u64);
            if bits == u64::MAX {
                self.store_word(address, 8, word);
                continue;
            }
            for shift in (0..64).step_by(element as usize).filter(|shift| bits >> shift & 1 == 1) {
                let part = word.map(|value| value >> shift).low(element);
                self.store_word(address.wrapping_add(shift / 8), element as usize / 8, part);
            }
        }
    }
}

/// The bits of `lane` that belong to elements which `selector` selects.
#[inline(always)]
fn selected_bits(writemask: Writemask, selector: Word, lane: usize) -> u64 {
    let element = usize::from(writemask.element_bits);
    if element == 64 {
        return (selector.value >> lane & 1).wrapping_neg();
    }
    let (count, ones) = (64 / element, u64::MAX >> (64 - element));
    (0..count).map(|i| ((selector.value >> (lane * count + i) & 1) * ones) << (i * element)).sum()
}
