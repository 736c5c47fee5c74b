//! The leaks that AVX-512 makes possible, each of which the checker must catch for the right reason.
//!
//! They are put at the start of a routine, as in [`crate::seeded`], and use its macros too.

use crate::seeded::{source, violation};
use crate::source::Source;
use tinkey_leakcheck::Aborts;
use tinkey_leakcheck::Violation::{self, *};

/// `keystream512` leaves four fresh blocks in `zmm16`, and uses `zmm17`, `k1` and `rax`.
const MACROS: &str = r"
    .macro public_mask bits
        mov eax, \bits; kmovw k1, eax
    .endm
    .macro secret_mask
        vptestmq k1, zmm5, zmm6
    .endm
    .macro spread to, from
        vshufi64x2 \to, \from, \from, 0
    .endm
    .macro keystream512 steps=0x54
        take_counter
        vbroadcasti32x4 zmm16, [rbp + counter]
        mov eax, 1; vpbroadcastq zmm17, rax
        .irp lanes, \steps, 0x50, 0x40
            public_mask \lanes; vpaddq zmm16{k1}, zmm16, zmm17
        .endr
        spread zmm17, zmm5; vpxorq zmm16, zmm16, zmm17
        .irp key, 6, 7, 8, 9, 10, 11, 12, 13, 14
            spread zmm17, zmm\key; vaesenc zmm16, zmm16, zmm17
        .endr
        spread zmm17, zmm15; vaesenclast zmm16, zmm16, zmm17
    .endm
    .macro encrypt512 steps=0x54
        keystream512 \steps; spread zmm17, zmm6; vpxorq zmm16, zmm16, zmm17
    .endm
    .macro store512
        vmovdqu64 [rbp + scratch], zmm16
    .endm
    .macro clear512
        vpxorq xmm16, xmm16, xmm16; vpternlogq zmm17, zmm17, zmm17, 0; kxorw k1, k1, k1
    .endm";

fn with_macros() -> Source {
    source().replace("", ".intel_syntax", &format!("{MACROS}\n&"))
}

/// `text` at the start of a routine, with nothing to clear the registers that it uses.
fn uncleared(text: &str) -> Source {
    with_macros().insert("Load", text)
}

/// The same, in a slice whose exit clears `zmm16`, `zmm17` and `k1`.
fn in_load(text: &str) -> Source {
    uncleared(text).replace("exit", "vzeroall", "&; clear512")
}

fn found(source: Source) -> Option<Violation> {
    violation(&source.assemble(), Aborts::Never)
}

macro_rules! verdicts {
    ($($name:ident: $verdict:expr, $source:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!(found($source), $verdict);
        }
    )*};
}

verdicts! {
    secret_mask_on_a_load: Some(SecretAddress),
        in_load("secret_mask; vmovdqu64 zmm16{k1}{z}, [rbp + scratch]");
    secret_mask_on_a_store: Some(SecretAddress),
        in_load("secret_mask; vmovdqu64 [rbp + scratch]{k1}, zmm16");
    secret_mask_on_a_blend_from_memory: Some(SecretAddress),
        in_load("secret_mask; vpblendmq zmm16{k1}, zmm16, [rbp + scratch]");
    secret_mask_on_a_comparison_with_memory: Some(SecretAddress),
        in_load("secret_mask; vpcmpeqq k1{k1}, zmm16, [rbp + scratch]{1to8}");

    high_register_survives: Some(SecretSurvives), uncleared("vmovdqa64 xmm31, xmm5");
    upper_half_survives: Some(SecretSurvives),
        uncleared("vinserti64x2 zmm16, zmm16, xmm5, 3");
    upper_half_of_a_low_register_survives: Some(SecretSurvives), with_macros().replace(
        "exit", "vzeroall", "vmovdqa64 xmm16, xmm5; &; vinserti64x2 zmm0, zmm0, xmm16, 2; clear512");
    mask_survives: Some(SecretSurvives), uncleared("secret_mask");
    merging_clear_leaves_a_lane: Some(SecretSurvives),
        uncleared("vmovdqa64 xmm16, xmm5; public_mask 0xfd; vpxorq zmm16{k1}, zmm17, zmm17");

    mask_moved_to_a_branch: Some(SecretBranch),
        in_load("secret_mask; kmovw eax, k1; test eax, eax; jz 1f; 1:");
    branch_on_kortest: Some(SecretBranch), in_load("secret_mask; kortestw k1, k1; jz 1f; 1:");
    branch_on_ktest: Some(SecretBranch), in_load("secret_mask; ktestb k2, k1; jc 1f; 1:");
    mask_stored: Some(UnsealedStore), in_load("secret_mask; kmovb [rbp + scratch], k1");
    master_key_in_a_mask: Some(MasterKeyExposed),
        source().replace("begin", "mov rax, qword ptr [rsi", "&; kmovq k1, rax; kxorq k1, k1, k1");
    master_key_compared_into_a_mask: Some(MasterKeyExposed),
        source().replace("begin", "vaeskeygenassist", "vptestmq k1, xmm3, xmm3; kxorq k1, k1, k1; &");

    old_ciphertext_picked_by_a_secret_mask: Some(UnsealedStore), in_load(
        "vmovdqu64 zmm16, [rbp + scratch]; vmovdqu64 zmm17, [rbp + scratch + 64]
        secret_mask; vpblendmq zmm16{k1}, zmm16, zmm17; store512");
    new_ciphertext_picked_by_a_secret_mask: Some(UnsealedStore),
        in_load("encrypt512; secret_mask; vmovdqa64 zmm16{k1}, zmm16; store512");
    keystream_picked_by_a_secret_mask: Some(UnsealedStore), in_load(
        "keystream512; secret_mask; vmovdqa64 zmm16{k1}, zmm16; vpxorq zmm16, zmm16, zmm6; store512");
    ciphertext_picked_by_a_secret_index: Some(UnsealedStore),
        in_load("encrypt512; vpermq zmm16, zmm17, zmm16; store512");
    ciphertext_picked_from_two_tables: Some(UnsealedStore),
        in_load("encrypt512; vpermt2q zmm16, zmm17, zmm16; store512");
    ciphertext_bytes_picked_by_a_secret_index: Some(UnsealedStore),
        in_load("encrypt512; vpermb zmm16, zmm17, zmm16; store512");
    last_lane_left_in_the_clear: Some(UnsealedStore), in_load(
        "keystream512; spread zmm17, zmm6; public_mask 0x7f; vpxorq zmm17{k1}, zmm17, zmm16
        vmovdqu64 [rbp + scratch], zmm17");
    half_a_lane_sealed: Some(UnsealedStore), in_load(
        "keystream512; spread zmm17, zmm6; public_mask 0x7fff; vpxord zmm17{k1}, zmm17, zmm16
        vmovdqu64 [rbp + scratch], zmm17");
    two_blocks_with_one_counter: Some(KeystreamReused), in_load("encrypt512 steps=0; store512");

    public_masks_and_indices_keep_ciphertext_sealed: None, in_load(
        "encrypt512; valignq zmm16, zmm16, zmm16, 3; vpermq zmm16, zmm16, 0x1b
        public_mask 0x5a; vmovdqa64 zmm17{k1}{z}, zmm16; vpblendmq zmm16{k1}, zmm16, zmm17
        mov eax, 7; vpbroadcastq zmm17, rax; vpermq zmm17, zmm17, zmm16
        public_mask 0x01; vmovdqu64 [rbp + scratch + 56]{k1}, zmm17
        public_mask 0x7f; vmovdqu64 [rbp + scratch]{k1}, zmm16");
}

/// The macros are not what the checker objects to.
#[test]
fn proper_sealing_passes() {
    let program = in_load("encrypt512; store512").assemble();
    assert_eq!(violation(&program, Aborts::AtEachInstruction), None);
}

/// The NMI handler scrubs neither vector nor mask registers, so only the exit can clear them.
#[test]
fn clearing_in_the_routine_misses_an_abort() {
    let program = uncleared("encrypt512; store512; clear512").assemble();
    assert_eq!(violation(&program, Aborts::Never), None);
    assert_eq!(violation(&program, Aborts::AtEachInstruction), Some(SecretSurvives));
}
