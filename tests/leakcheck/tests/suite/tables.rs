//! A bit that has flipped in the comb's table fails every signature, whichever points its nonce takes.

use crate::curves::CurveKey;
use crate::keys::perform;
use crate::source::Source;
use tinkey_abi::operation::{ECDSA_SIGN, EDDSA_SIGN};
use tinkey_core::curve::Curve;
use tinkey_core::Error;
use tinkey_leakcheck::{Program, Tracer};
use tinkey_registers::Features;

#[test]
fn a_damaged_table_gives_no_signature() {
    let requests =
        [(Curve::P256, ECDSA_SIGN), (Curve::P384, ECDSA_SIGN), (Curve::Ed25519, EDDSA_SIGN)];
    let requests = requests.map(|(curve, operation)| {
        (CurveKey::import(&mut Tracer::new(Program::linked(), 1), curve).wrapped, operation)
    });
    let assert_answers = |program: &Program, expected| {
        for features in [Features::Baseline, Features::Avx512] {
            for (key, operation) in &requests {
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
