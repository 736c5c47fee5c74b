//! Flipped bits that the workspace's parity does not cover: in the comb's table, and in a cell during
//! a step.

use crate::curves::CurveKey;
use crate::keys::perform;
use crate::source::Source;
use tinkey_abi::operation::{ECDSA_SIGN, EDDSA_SIGN};
use tinkey_core::curve::Curve;
use tinkey_core::Error;
use tinkey_leakcheck::{Program, Tracer};
use tinkey_registers::step::{has_comb, has_packs};
use tinkey_registers::Features;

/// It fails every signature, whichever points its nonce takes.
#[test]
fn a_damaged_table_gives_no_signature() {
    let curves = Curve::ALL.into_iter().filter(|&curve| has_comb(curve));
    let request = |curve: Curve| {
        let tracer = &mut Tracer::new(Program::linked(), 1);
        tracer.sample(0);
        let operation = if curve.is_sec1() { ECDSA_SIGN } else { EDDSA_SIGN };
        (curve, CurveKey::import(tracer, curve).wrapped, operation)
    };
    let requests: Vec<_> = curves.map(request).collect();
    let assert_answers = |program: &Program, expected| {
        for features in [Features::Baseline, Features::Avx512] {
            let has_form = |curve| features == Features::Baseline || has_packs(curve);
            for (_, key, operation) in requests.iter().filter(|request| has_form(request.0)) {
                let mut tracer = Tracer::new(program, 1);
                tracer.use_features(features);
                assert_eq!(perform(&mut tracer, *operation, key, &[7; 32]).map(drop), expected);
            }
        }
    };
    for percent in [0, 47, 97] {
        assert_answers(&Source::process().damage_tables(percent).assemble(), Err(Error::Fault));
    }
    assert_answers(Program::linked(), Ok(()));
}

/// The bit flips each time a cell has been written, so the parity takes it for the step's own work.
#[test]
fn a_damaged_cell_gives_no_signature() {
    let tracer = &mut Tracer::new(Program::linked(), 1);
    tracer.sample(0);
    let key = CurveKey::import(tracer, Curve::P521).wrapped;
    let sign =
        |program: &Program| perform(&mut Tracer::new(program, 1), ECDSA_SIGN, &key, &[7; 32]);
    let flipping = |offset: usize| {
        let flip = format!("&; xor byte ptr [rsi + {offset}], 4");
        Source::process().replace("CombWide", "mov qword ptr [rsi + 104], rax", &flip)
    };
    // The lowest limb, the top limb and the check word.
    for offset in [16, 96, 104] {
        assert_eq!(sign(&flipping(offset).assemble()), Err(Error::Fault), "{offset}");
    }
    let unchecked =
        flipping(16).replace("CombWide", "cmp rax, qword ptr [rsi + 104]", "cmp eax, eax");
    assert_ne!(sign(&unchecked.assemble()).unwrap(), sign(Program::linked()).unwrap());
}
