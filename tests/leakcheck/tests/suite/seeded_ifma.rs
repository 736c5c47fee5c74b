//! Bugs in the routines for IFMA and in the exit that clears their registers. The backend's
//! known-answer test runs all of that code.

use crate::seeded::whole_source as source;
use crate::source::Source;
use tinkey_core::Error;
use tinkey_leakcheck::Violation::{self, *};
use tinkey_leakcheck::{Aborts, Tracer};
use tinkey_registers::Features;

fn check(
    source: Source,
    features: Features,
    aborts: Aborts,
) -> Result<Result<(), Error>, Violation> {
    let program = source.assemble();
    let mut tracer = Tracer::new(&program, 1);
    tracer.use_features(features);
    tracer.abort(aborts);
    tracer.check_features().map_err(|finding| finding.violation)
}

fn found(source: Source) -> Violation {
    check(source, Features::Avx512, Aborts::Never).unwrap_err()
}

#[test]
fn carries_choose_what_is_loaded() {
    let source =
        source().replace("MultiplyIfma", "vpcmpuq k1", "&; vmovdqu64 zmm28 {k1}, [rbp + scratch]");
    assert_eq!(found(source), SecretAddress);
}

#[test]
fn carries_are_skipped_by_a_branch() {
    let source = source().replace("WindowsIfma", "vpcmpuq k1", "&; kortestw k1, k1; jz 1f; 1:");
    assert_eq!(found(source), SecretBranch);
}

#[test]
fn a_window_masks_the_load_of_a_point() {
    let source = source().replace("CombIfma", "vptestmq k2", "&; vmovdqu64 zmm28 {k2}, [rsi]");
    assert_eq!(found(source), SecretAddress);
}

#[test]
fn a_ladders_bit_goes_from_its_mask_to_a_branch() {
    let branch = "&; kmovw eax, k1; test eax, eax; jz 1f; 1:";
    assert_eq!(found(source().replace("LadderIfma", "kmovw k1, eax", branch)), SecretBranch);
}

#[test]
fn digits_are_spilled() {
    let source =
        source().replace("WindowsIfma", "vpmadd52huq", "&; vmovdqu64 [rbp + scratch], zmm8");
    assert_eq!(found(source), UnsealedStore);
}

#[test]
fn two_tiles_take_one_counter() {
    let back = "&; sub qword ptr [rbp + counter], 4";
    assert_eq!(found(source().replace("WindowsIfma", "vmovdqu64 [rsi", back)), KeystreamReused);
}

#[test]
fn the_exit_misses_a_register() {
    for line in ["vpxorq xmm16", "vpxorq xmm31", "kxorw k2"] {
        assert_eq!(found(source().replace("exit", line, "")), SecretSurvives, "{line}");
    }
}

/// An NMI zeroes the register that points to the control block, where the features are noted.
#[test]
fn an_abort_loses_the_way_to_the_features() {
    let source = || source().replace("exit", "mov rbp, qword ptr [rsp", "");
    assert_eq!(check(source(), Features::Avx512, Aborts::Never), Ok(Ok(())));
    assert_eq!(check(source(), Features::Avx512, Aborts::AtEachInstruction), Err(StrayRead));
}

/// The control of the known-answer test: each stands for a CPU that gets an instruction wrong.
#[test]
fn a_wrong_instruction_fails_the_known_answers() {
    for (features, label, from, to) in [
        (Features::Sha, "Compress256_Sha", "sha256msg1", "sha256msg2"),
        (Features::Vaes, "Multiply_Vaes", "sar", "shr"),
        (Features::Vaes, "Ghash_Vaes", "vpclmulqdq ymm", "vpalignr ymm"),
        (Features::Avx512, "Ghash_Avx512", "vpclmulqdq zmm", "vpalignr zmm"),
        (Features::Avx512, "CounterGhash", "vpclmulqdq zmm", "vpalignr zmm"),
        (Features::Vaes, "Transform_Vaes", "vpmulld", "vpaddd"),
        (Features::Avx512, "ExpandMany", "vprolq", "vprorq"),
        (Features::Avx512, "MultiplyIfma", "vpmadd52huq", "vpmadd52luq"),
        (Features::Avx512, "Two1024", "vpmadd52huq", "vpmadd52luq"),
        (Features::Avx512, "TablesIfma", "vpmadd52huq", "vpmadd52luq"),
        (Features::Avx512, "CombIfma", "vptestmq", "vptestnmq"),
        (Features::Avx512, "LadderIfma", "vpmadd52huq", "vpmadd52luq"),
    ] {
        let answer = check(source().rename(label, from, to), features, Aborts::Never);
        assert_eq!(answer, Ok(Err(Error::Fault)), "{label}");
    }
    for features in Features::ALL {
        assert_eq!(check(source(), features, Aborts::Never), Ok(Ok(())));
    }
}
