//! Bugs in the routines for ML-DSA and ML-KEM, and controls of what the suite compares for those.

use crate::keys::trace;
use crate::lattices::{first_difference, seed, LatticeKey, Use};
use crate::seeded::whole_source;
use crate::source::Source;
use std::sync::LazyLock;
use tinkey_abi::operation::IMPORT;
use tinkey_core::key::Algorithm;
use tinkey_core::lattice::Lattice;
use tinkey_leakcheck::Violation::{self, *};
use tinkey_leakcheck::{Finding, Program, Tracer};
use tinkey_registers::step::Routine::{self, *};
use tinkey_registers::Features::{self, *};

type Work = LazyLock<(LatticeKey, Use)>;

static SIGNING: Work = LazyLock::new(|| work(Lattice::MlDsa44));
static DECAPSULATION: Work = LazyLock::new(|| work(Lattice::MlKem768));

fn work(lattice: Lattice) -> (LatticeKey, Use) {
    let key = LatticeKey::new(lattice, &seed(lattice));
    let case = key.usual_use();
    (key, case)
}

/// The text for one path, without the long routines of the other algorithms.
fn source_for(path: Features) -> Source {
    fn make(path: Features) -> Source {
        let others = ["Ifma", "Comb", "Ladder", "Multiply", "Windows", "Divide", "Compress"];
        whole_source().keep(|routine, form| {
            let forms = Routine::all_forms().filter(|&(own, form)| own == routine && form <= path);
            forms.map(|(_, form)| form).max() == Some(form)
                && !others.iter().any(|name| format!("{routine:?}").contains(name))
        })
    }
    static SOURCES: LazyLock<[Source; Features::ALL.len()]> =
        LazyLock::new(|| Features::ALL.map(make));
    SOURCES[path as usize].clone()
}

fn tracer(program: &Program, path: Features) -> Tracer<'_> {
    let mut tracer = Tracer::new(program, 1);
    tracer.use_features(path);
    tracer
}

fn finding(source: Source, path: Features, work: &Work) -> Finding {
    let (program, (key, case)) = (source.assemble(), &**work);
    let answer = trace(&mut tracer(&program, path), case.operation, &key.wrapped, &case.input);
    answer.map(|answer| answer.map(drop)).unwrap_err()
}

/// Each bug edits the first line that starts so, in one form of a routine.
macro_rules! bugs {
    ($work:ident: $($name:ident: $violation:ident in $routine:ident for $form:ident, $start:literal => $text:literal;)*) => {$(
        #[test]
        fn $name() {
            let label = concat!(stringify!($routine), "_", stringify!($form));
            let found = finding(source_for($form).replace(label, $start, $text), $form, &$work);
            let expected: (Violation, _) = ($violation, Some($routine));
            assert_eq!((found.violation, found.routine), expected, "{found}");
        }
    )*};
}

bugs! {
    SIGNING:
    butterfly_spilled: UnsealedStore in Transform for Vaes, "vpmulld" => "&; store xmm$";
    two_passes_share_their_counters: UnsealedStore in Transform for Baseline,
        "jmp .Ltinkey_again" => "sub qword ptr [rbp + counter], 64; &";
    two_polynomials_share_their_counters: KeystreamReused in Transform for Avx512,
        "jmp .Ltinkey_again" => "sub qword ptr [rbp + counter], 64; &";
    transform_in_place: InputOverwritten in Transform for Avx512,
        "" => "&; far transform_a; mov [rbp + rax + 4 * 16 * tile - 8], rbp";
    transform_of_one_tile_too_many: StrayWrite in Transform for Avx512,
        "" => "&; far transform_out; mov [rbp + rax + 4 * 16 * tile], rbp";
    centring_by_a_branch: SecretBranch in TransformBack for Baseline,
        "vpsrad" => "&; vptest ymm$, ymm$; jz 1f; 1:";
    attempt_ends_at_its_first_flaw: SecretBranch in Map for Avx512,
        "vpabsd" => "&; vptestmq k2, zmm$, zmm$; kortestw k2, k2; jz 1f; 1:";
    verdict_of_one_bound_stored: UnsealedStore in Map for Vaes,
        "add rbx, rax" => "&; setz al; movzx eax, al; mov [rbp + verdict], eax";
    product_with_the_challenge_spilled: UnsealedStore in Scale for Baseline, "vpmuldq" => "&; store xmm$";
    products_share_their_counters: KeystreamReused in Scale for Avx512, "add rdx, 64" => "";
    entry_chosen_by_a_secret: SecretAddress in MatrixProduct for Baseline, "vpmuldq" => "&; look_up xmm$";
    mask_spilled: UnsealedStore in Unpack for Avx512, "vpermi2d" => "&; vmovdqu64 [rbp + scratch], zmm$";
    round_key_released: NotTheAnswer in Release for Avx512, "vmovdqu64 [rdi" => "vmovdqu64 [rdi], zmm6";
    release_with_a_verdict_of_many_bits: ResultTooLarge in Release for Avx512, "setz" => "vmovq rax, xmm5";
    nibble_released: NotTheAnswer in Screen for Baseline, "vpaddd" => "vpslld ymm$, ymm$, 1";
    whole_stream_released: NotTheAnswer in Screen for Avx512, "vpsrld" => "vmovdqu64 [rdi], zmm$; &";
    gathered_nibbles_spilled: UnsealedStore in Gather for Baseline, "vpshufb" => "&; store xmm$";
    nibble_reduced_by_a_table: SecretAddress in Gather for Avx512, "vpsrlvd" => "&; look_up xmm$";
    state_of_the_commitment_spilled: UnsealedStore in Absorb for Baseline, "vpandn" => "&; store xmm$";
    sealing_key_spilled_from_mmx: UnsealedStore in Hash for Baseline,
        "movq2dq" => "&; movq [rbp + scratch], mm0";
    one_stream_after_another_under_its_counters: KeystreamReused in Expand for Baseline,
        "vzeroupper" => "&; sub qword ptr [rbp + counter], 40";
    streams_side_by_side_under_one_counter: KeystreamReused in ExpandMany for Avx512,
        "vaesenc zmm" => "&; vshufi64x2 zmm$, zmm$, zmm$, 0";
    secret_in_the_matrix: UnsealedStore in ExpandPublic for Avx512,
        "vmovdqu64 zmm" => "&; movq2dq xmm$, mm0";
    secret_in_the_states_in_memory: UnsealedStore in ExpandPublic for Baseline,
        "vpandn" => "&; vpxor ymm$, ymm$, ymm5";
}

bugs! {
    DECAPSULATION:
    verdict_of_the_comparison_stored: UnsealedStore in Map for Avx512,
        "add rbx, rax" => "&; setz al; movzx eax, al; mov [rbp + verdict], eax";
    comparison_ends_by_a_branch: SecretBranch in Map for Baseline, "add rbx, rax" => "&; jz 1f; 1:";
    secret_chosen_by_a_branch: SecretBranch in Choose for Baseline,
        "vpblendvb" => "&; vptest xmm$, xmm$; jz 1f; 1:";
    decrypted_product_spilled: UnsealedStore in InnerProduct for Baseline, "vpmuldq" => "&; store xmm$";
    message_spilled: UnsealedStore in Pack for Avx512, "vmovd eax" => "&; mov [rbp + scratch], eax";
    message_packed_by_a_branch: SecretBranch in Pack for Baseline,
        "vmovd eax" => "&; test eax, eax; jz 1f; 1:";
    bit_of_the_message_looked_up: SecretAddress in Unpack for Baseline, "vpsrlvd" => "&; look_up xmm$";
    ciphertext_under_old_counters: UnsealedStore in Lift for Avx512, "vmovq xmm" => "sub rdx, 8; &";
    state_of_the_seed_spilled: UnsealedStore in Hash for Avx512,
        "vpternlogq" => "&; vmovdqu64 [rbp + scratch], xmm$";
}

/// Leaving routines out is not what the checker objects to.
#[test]
fn the_code_without_a_bug_passes() {
    for path in [Baseline, Vaes, Avx512] {
        let program = source_for(path).assemble();
        for (key, case) in [&*SIGNING, &*DECAPSULATION] {
            key.check(&mut tracer(&program, path), case);
        }
    }
}

/// The sealing key waits in MMX registers, and Keccak's state reaches up to ZMM31.
#[test]
fn the_exit_misses_a_register() {
    for line in ["pxor mm0", "pxor mm1", "vpxorq xmm31"] {
        let found = finding(source_for(Avx512).replace("exit", line, ""), Avx512, &DECAPSULATION);
        assert_eq!(found.violation, SecretSurvives, "{line}");
    }
}

fn import(tracer: &mut Tracer<'_>, lattice: Lattice, seed: &[u8]) -> Result<Vec<u8>, Violation> {
    let answer = trace(tracer, IMPORT, &[Algorithm::from(lattice) as u8], seed);
    answer.map(Result::unwrap).map_err(|finding| finding.violation)
}

#[test]
fn the_seed_is_marked_up_to_its_end() {
    for (key, _) in [&*SIGNING, &*DECAPSULATION] {
        let last = key.seed.len() - 1;
        let copy = format!("movzx eax, word ptr [rbp + load_bytes]; mov al, [rbp + rax + {last}]; mov [rbp + scratch], al");
        let program = source_for(Baseline).insert("Load", &copy).assemble();
        assert_eq!(
            import(&mut tracer(&program, Baseline), key.lattice, &key.seed),
            Err(UnsealedStore)
        );
    }
}

/// A word of zeros is still there after it was wiped.
#[test]
fn a_word_of_the_seed_left_behind() {
    let (mut seed, tracer) = (seed(Lattice::MlKem768), &mut tracer(Program::linked(), Baseline));
    seed[56..].fill(0);
    tracer.sample(0);
    assert_eq!(import(tracer, Lattice::MlKem768, &seed), Err(ImportNotWiped));
}

/// The secret seed follows ρ in their tile. To reveal a word of it breaks no rule and spoils no key.
#[test]
fn too_much_revealed_shows_in_the_list() {
    let program = source_for(Avx512).replace("Mask", "and r12", "").assemble();
    for (key, _) in [&*SIGNING, &*DECAPSULATION] {
        let tracer = &mut tracer(&program, Avx512);
        let wrapped = import(tracer, key.lattice, &key.seed).unwrap();
        assert_eq!(first_difference(tracer, &key.results_of_making(&wrapped)), Some(0));
    }
}

/// The ciphertext is public, so neither of these breaks a rule.
#[test]
fn a_branch_or_an_address_shows_in_the_footprint() {
    let (key, _) = &*DECAPSULATION;
    let [valid, changed, ..] = key.decapsulations();
    for bug in ["vmovd eax, xmm$; test al, 1; jz 1f; 1:", "look_up xmm$"] {
        let program =
            source_for(Avx512).replace("Lift_Avx512", "vpmovsxwd", &format!("&; {bug}")).assemble();
        let tracer = &mut tracer(&program, Avx512);
        let [first, second] = [&valid, &changed].map(|case| {
            key.check(tracer, case);
            tracer.take_footprint()
        });
        assert_ne!(first, second, "{bug}");
    }
}
