//! Secret random numbers.

use crate::asm::{Asm, RAX, RDI};
use crate::control::{value, COUNT, FRESH};
use crate::seal::TILE;
use crate::{aes, master};
use tinkey_registers::step::{at::Draw, Purpose};

/// Block i of `out` = AES-256 of (i, `number`, the operation's count), under the subkey of `purpose`
/// and the operation's fresh bytes. Those three fields have 32, 32 and 64 bits.
///
/// Even if the kernel's generator repeats, the count keeps the draws of one boot apart.
///
/// - Bounds: no two draws of an operation have the same `number`.
/// - Reads the master key. Writes `out`.
pub(super) fn draw(asm: &Asm) {
    let Draw { tiles, out, purpose, number } = Draw::AT;
    asm.without_round_keys(|| {
        let (counter, subkey) = (&asm.vector(), &asm.vectors::<2>());
        let identify = |purpose: Purpose| (purpose as usize, "purpose");
        asm.switch(value(purpose), Purpose::ALL, identify, |purpose| {
            master::set_labels(asm, subkey, purpose as u8, Some(FRESH));
        });
        aes::encrypt(asm, master::key(asm).each_ref(), &subkey.each_ref());

        asm.mov(RAX.dword(), value(number)).shl(RAX, 32);
        counter.set(0, RAX);
        asm.mov(RAX, COUNT);
        counter.set(1, RAX);
        let out = asm.point(RDI, out);
        asm.for_each(tiles, || {
            asm.seal_slowly(out, aes::next_blocks(asm, subkey, counter));
            asm.add(RDI, TILE);
        });
    });
}
