//! The three routines by which a master key moves without passing through RAM.

use crate::asm::{Asm, Gpr, Vector, RAX, RCX, RDI, RSI};
use crate::control::VERDICT;
use crate::{aes, master};
use tinkey_core::subkey::VAULT_ID;
use tinkey_registers::step::at::{Adopt, Enclose, Seed};
use tinkey_registers::step::Operand;

/// `verdict` = whether RDRAND gave four words that all differ. If so, the debug registers = those
/// words XOR `fresh`, and `identifier` = that of the master key which they now give.
///
/// - Bounds: it is the last step of its operation, whose later slices find another master key.
/// - Reads `fresh`. Writes the debug registers. Declassifies the verdict and `identifier`.
pub(super) fn seed(asm: &Asm) {
    let Seed { identifier, fresh } = Seed::AT;
    asm.without_round_keys(|| {
        let (words, failures) = (asm.vectors::<2>(), RCX);
        asm.mov(failures, 4);
        for word in 0..4 {
            asm.rdrand(RAX);
            words[word / 2].set(word % 2, RAX);
            // The carry says that RDRAND had a number.
            asm.sbb(failures, 0).clear(RAX);
        }
        declassify_is_alive(asm, &words, failures);

        asm.unless(VERDICT, 0, || {
            let fresh = asm.point(RSI, fresh);
            words.iter().enumerate().for_each(|(index, half)| half.xor(fresh.plus(16 * index)));
            master::set_words(asm, &words);
            let [block] = &master::labelled(asm, VAULT_ID, None);
            aes::encrypt(asm, master::key(asm).each_ref(), &[block]);
            // declassify: the identifier, of a key that is new in all its words.
            asm.vmovdqu_store(asm.point(RDI, identifier), block);
        });
    });
}

/// `verdict` = whether `failures` is zero and no two of the words are equal. Faulty CPUs have been known
/// to give the same word every time, and to report success.
fn declassify_is_alive(asm: &Asm, [low, high]: &[Vector<'_>; 2], failures: Gpr) {
    const SWAP_WORDS: i32 = 0x4e;
    let [faults, swapped, equal] = &asm.vectors();
    asm.vpcmpeqq(equal, low, high);
    faults.set(0, failures);
    asm.vpor(faults, faults, equal);
    for (a, b) in [(low, low), (high, high), (low, high)] {
        asm.vpshufd(swapped, a, SWAP_WORDS).vpcmpeqq(equal, swapped, b).vpor(faults, faults, equal);
    }
    asm.declassify_is_zero(faults, VERDICT);
}

/// `verdict = (key == witness)`. If so, `out` = the master key XOR the first 32 bytes of `key`.
///
/// - Bounds: `key` is secret, and encloses nothing else.
/// - Reads `key`, `witness` and the master key. Declassifies the verdict and `out`.
pub(super) fn enclose(asm: &Asm) {
    let Enclose { out, key, witness } = Enclose::AT;
    asm.without_round_keys(|| {
        let [low, high, ..] = asm.unseal_slowly(asm.point(RSI, key));
        let [first, second, ..] = asm.unseal_slowly(asm.point(RSI, witness));
        asm.vpxor(&first, &first, &low)
            .vpxor(&second, &second, &high)
            .vpor(&first, &first, &second);
        asm.declassify_is_zero(&first, VERDICT);
        asm.unless(VERDICT, 0, || declassify_sum(asm, &master::key(asm), &[low, high], out));
    });
}

/// With `m = ciphertext` XOR the first 32 bytes of `key`: `verdict` = whether the master key m yields
/// `vault`. If so, `pad` = m XOR the debug registers.
///
/// - Bounds: the debug registers are secret and uniformly random, or give m already.
/// - Reads `key`, `ciphertext`, `vault` and the debug registers. Declassifies the verdict and `pad`.
pub(super) fn adopt(asm: &Asm) {
    let Adopt { pad, key, ciphertext, vault } = Adopt::AT;
    asm.without_round_keys(|| {
        let [low, high, ..] = asm.unseal_slowly(asm.point(RSI, key));
        let (opened, ciphertext) = ([low, high], asm.point(RSI, ciphertext));
        opened.iter().enumerate().for_each(|(index, half)| half.xor(ciphertext.plus(16 * index)));
        let [identifier] = &master::labelled(asm, VAULT_ID, None);
        aes::encrypt(asm, opened.each_ref(), &[identifier]);
        identifier.xor(asm.point(RSI, vault));
        asm.declassify_is_zero(identifier, VERDICT);
        asm.unless(VERDICT, 0, || declassify_sum(asm, &master::words(asm), &opened, pad));
    });
}

/// Stores `a` XOR `b`, of which one is the other's one-time pad.
fn declassify_sum(asm: &Asm, a: &[Vector<'_>; 2], b: &[Vector<'_>; 2], out: Operand) {
    let out = asm.point(RDI, out);
    for (index, (a, b)) in a.iter().zip(b).enumerate() {
        a.xor(b);
        // declassify: the routine's result.
        asm.vmovdqu_store(out.plus(16 * index), a);
    }
}
