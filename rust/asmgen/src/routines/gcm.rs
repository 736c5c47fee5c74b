//! Counter mode and GHASH at once, which keep different parts of the CPU busy. Only AVX-512 has the
//! registers for both.

use super::ghash::{absorb, raise, GROUP};
use super::modes::{add_keystream, first_counter, LEFT, OUT, TEXT};
use crate::asm::{at, Asm, Gpr, Lanes, RAX, RBX, RCX, RSI};
use crate::control::value;
use crate::lanes::LANE;
use crate::polyval;
use crate::schedule::Schedule;
use tinkey_core::task::Direction::Forward;
use tinkey_registers::step::{at::CounterGhash, GCM_GROUP};

/// Points to the ciphertext that is yet to be hashed.
const PREVIOUS: Gpr = RBX;

/// The first half of `window` = its second half XOR the keystream from `counter + 1 + 32 first` on.
/// `out = state`, after GHASH has taken in that first half.
///
/// - Bounds: none.
/// - Reads `key`, the first blocks of `counter` and of `state`, and the public second half of `window`.
///   Writes `out`. Declassifies the first half.
pub(super) fn counter_ghash(asm: &Asm) {
    let CounterGhash { bits, first, groups, out, window, key, counter, state } = CounterGhash::AT;
    // Nothing claims the registers that only AVX-512 has.
    let [powers, blocks]: [[_; GROUP]; 2] =
        [16, 16 + GROUP].map(|start| std::array::from_fn(|i| Lanes::fixed(start + i).zmm()));
    assert_eq!(GROUP * blocks[0].bytes(), GCM_GROUP);

    asm.movzx(RAX.dword(), value(first)).imul_by(RAX, RAX, GCM_GROUP / LANE).add(RAX, 1);
    let next = first_counter(asm, counter);
    let hash = &asm.unseal_block(asm.point(RSI, state));
    asm.reverse_lanes(hash.xmm());
    Schedule::with(asm, [bits, key], Forward, |schedule| {
        schedule.spare().set_high(&next);
        let hash_key = next;
        hash_key.clear();
        schedule.apply(&[hash_key.xmm()]);
        asm.point(OUT, window);
        asm.movzx(LEFT, value(groups)).imul_by(TEXT, RCX, GCM_GROUP).add(TEXT, OUT);
        add_keystream(asm, schedule, &blocks);
        asm.reverse_lanes(hash_key.xmm());
        polyval::times_x(asm, &hash_key, polyval::MODULUS);
        raise(asm, &hash_key, &powers);
        drop(hash_key);

        // Each group is hashed while the next is encrypted.
        asm.sub(LEFT, 1);
        asm.repeat_if_any(LEFT.into(), || {
            asm.mov(PREVIOUS, OUT).add(TEXT, GCM_GROUP).add(OUT, GCM_GROUP);
            // AES will claim this register for its round keys, so GHASH must not.
            let kept = asm.vector();
            let hashing = || {
                absorb(asm, hash, &powers, at(PREVIOUS));
                drop(kept);
            };
            asm.interleave(hashing, || add_keystream(asm, schedule, &blocks));
        });
        absorb(asm, hash, &powers, at(OUT));
    });
    asm.reverse_lanes(hash.xmm());
    asm.seal_block(asm.point(RSI, out), hash);
}
