//! Checks a master key that a rewrap brings along.

use crate::asm::{Asm, RSI};
use crate::control::VERDICT;
use crate::{aes, master};
use tinkey_core::subkey::VAULT_ID;
use tinkey_registers::step::at::Identify;

/// `verdict = (AES-256(master_key, the identifier's block) == vault)`.
///
/// - Bounds: none.
/// - Reads `master_key`, which is secret though it is in RAM, and `vault`. Declassifies the verdict.
pub(super) fn identify(asm: &Asm) {
    let Identify { master_key, vault } = Identify::AT;
    asm.without_round_keys(|| {
        let ([identifier], key) = (&master::labelled(asm, VAULT_ID, None), &asm.vectors());
        master::load_given(asm, key, master_key);
        aes::encrypt(asm, key.each_ref(), &[identifier]);
        identifier.xor(asm.point(RSI, vault));
        asm.declassify_is_zero(identifier, VERDICT);
    });
}
