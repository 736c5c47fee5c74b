//! The traces of the linked code: each public shape, each failure, and aborts everywhere.

use crate::curves::CurveKey;
use crate::keys::{generate, input_for, number, perform, sign, Key};
use crate::lattices::{seed, seed_with_long_stream, LatticeKey, Use};
use crate::secrets::{SecretKey, SIZES};
use crate::{exchange, rewrap};
use std::sync::LazyLock;
use tinkey_abi::operation;
use tinkey_core::curve::Curve;
use tinkey_core::key::Algorithm::{self, RsaCrt, RsaPlain};
use tinkey_core::lattice::Lattice;
use tinkey_core::{rsa, Error};
use tinkey_leakcheck::{Aborts, Coverage, Program, Tracer};
use tinkey_registers::step::has_packs;
use tinkey_registers::Features;

/// Makes each function a test, and [`coverage`] the sum of them all. Each runs once.
macro_rules! traces {
    ($($name:ident),* $(,)?) => {
        $(mod $name {
            use super::*;

            pub static COVERAGE: LazyLock<Coverage> = LazyLock::new(|| {
                let mut tracer = Tracer::new(Program::linked(), 1);
                $name(&mut tracer);
                tracer.coverage().clone()
            });

            #[test]
            fn leaks_nothing() {
                assert_ne!(COVERAGE.instructions, 0);
            }
        })*

        pub fn coverage() -> Coverage {
            // Side by side, as the tests that wait for this keep the harness's threads from the traces.
            std::thread::scope(|scope| {
                let traces = [$(scope.spawn(|| $name::COVERAGE.clone())),*].into_iter();
                traces.map(|trace| trace.join().unwrap()).reduce(Coverage::merge).unwrap()
            })
        }
    };
}

traces! {
    crt_keys,
    plain_keys,
    odd_sizes,
    exponents,
    generation,
    refusals,
    damaged_steps,
    aborts_at_each_instruction,
    aborts_at_random,
    with_vaes,
    with_avx512,
    aborts_with_avx512,
    curve_keys,
    message_lengths,
    refusals_on_curves,
    aborts_at_each_instruction_of_curves,
    aborts_at_random_on_curves,
    secret_keys,
    secret_keys_on_each_path,
    aborts_with_secret_keys,
    lattice_keys,
    refusals_and_rewrapping_of_lattices,
    rare_signatures,
    rejected_ciphertexts,
    aborts_at_each_instruction_of_lattices,
    aborts_at_random_with_lattices,
    rewrapping,
    aborts_in_rewrapping,
    exchanges,
    aborts_in_exchanges,
}

/// How many slices of each kind are traced, where not all are.
fn sample() -> usize {
    if tinkey_oracle::soak() {
        400
    } else {
        1
    }
}

/// Import ends with the same work as signing, so it is only sampled.
fn import_and_sign(tracer: &mut Tracer<'_>, key: &Key, slices_per_kind: usize) {
    tracer.sample(sample());
    let wrapped = key.import(tracer);
    tracer.sample(slices_per_kind);
    sign(tracer, &wrapped);
}

fn whole(tracer: &mut Tracer<'_>, algorithm: Algorithm, bits: i32) {
    import_and_sign(tracer, &Key::rsa(algorithm, bits, &number(65537)), usize::MAX);
}

fn crt_keys(tracer: &mut Tracer<'_>) {
    (1024..=4096).step_by(1024).for_each(|bits| whole(tracer, RsaCrt, bits));
}

fn plain_keys(tracer: &mut Tracer<'_>) {
    [1024, 1536, 2048].into_iter().for_each(|bits| whole(tracer, RsaPlain, bits));
    for bits in (2560..=4096).step_by(512) {
        import_and_sign(tracer, &Key::rsa(RsaPlain, bits, &number(65537)), sample());
    }
}

fn odd_sizes(tracer: &mut Tracer<'_>) {
    for (algorithm, bits) in [(RsaCrt, 1025), (RsaCrt, 2047), (RsaCrt, 2050), (RsaPlain, 1031)] {
        import_and_sign(tracer, &Key::rsa(algorithm, bits, &number(65537)), 2 * sample());
    }
}

fn exponents(tracer: &mut Tracer<'_>) {
    for e in [number(3), &(&number(0x9e37_79b9) << 990) - &number(1)] {
        import_and_sign(tracer, &Key::rsa(RsaCrt, 1024, &e), usize::MAX);
    }
}

fn generation(tracer: &mut Tracer<'_>) {
    tracer.sample(sample());
    rsa::GENERATED_BITS.into_iter().for_each(|bits| _ = generate(tracer, bits));
}

fn refusals(tracer: &mut Tracer<'_>) {
    let mut key = Key::small();
    let mut wrapped = key.import(tracer);
    let input = input_for(&wrapped);

    tracer.damage_master_key();
    let signed = perform(tracer, operation::RSA_PRIVATE, &wrapped, &input);
    let imported = perform(tracer, operation::IMPORT, &key.public, &key.private);
    assert_eq!([signed, imported], [Err(Error::MasterKeyLost), Err(Error::MasterKeyLost)]);
    tracer.damage_master_key();

    *wrapped.last_mut().unwrap() ^= 1;
    assert_eq!(perform(tracer, operation::RSA_PRIVATE, &wrapped, &input), Err(Error::DamagedKey));

    key.private[1] ^= 1;
    let imported = perform(tracer, operation::IMPORT, &key.public, &key.private);
    assert_eq!(imported, Err(Error::InconsistentKey));
}

/// A step can be abandoned only so often before the backend gives up, so this repeats `requests`
/// until they strike nowhere new.
fn until_no_abort(tracer: &mut Tracer<'_>, requests: impl Fn(&mut Tracer<'_>)) {
    loop {
        let before = tracer.coverage().aborts;
        requests(tracer);
        if tracer.coverage().aborts == before {
            break;
        }
    }
}

/// The contract of a damaged step lets it write nothing but the control block.
fn damaged_steps(tracer: &mut Tracer<'_>) {
    let key = CurveKey::import(tracer, Curve::P256);
    tracer.abort(Aborts::AtEachInstruction);
    until_no_abort(tracer, |tracer| {
        tracer.damage_next_step();
        assert_eq!(perform(tracer, operation::ECDSA_SIGN, &key.wrapped, &[1]), Err(Error::Fault));
        assert_eq!(tracer.declassified(), []);
    });
}

fn aborts_at_each_instruction(tracer: &mut Tracer<'_>) {
    let keys = [Key::small(), Key::rsa(RsaCrt, 2048, &number(65537))];
    tracer.abort(Aborts::AtEachInstruction);
    tracer.sample(20);
    generate(tracer, 2048);
    tracer.sample(1);
    for key in &keys {
        until_no_abort(tracer, |tracer| {
            let wrapped = key.import(tracer);
            sign(tracer, &wrapped);
        });
    }
}

fn use_features(tracer: &mut Tracer<'_>, features: Features) {
    tracer.use_features(features);
    if !tracer.can_run_natively() {
        let what = format_args!("holding the traces for {features:?} against the CPU");
        tinkey_oracle::skip(what, "this CPU lacks those features, so they are only emulated");
    }
}

/// Every width of product is among these keys' primes and moduli.
fn with_vaes(tracer: &mut Tracer<'_>) {
    use_features(tracer, Features::Vaes);
    for bits in (1024..=4096).step_by(512) {
        import_and_sign(tracer, &Key::rsa(RsaCrt, bits, &number(65537)), 2 * sample());
    }
    // A square reaches all of its code from three tiles on.
    let key = Key::rsa(RsaCrt, 1536, &number(65537));
    tracer.abort(Aborts::AtEachInstruction);
    until_no_abort(tracer, |tracer| import_and_sign(tracer, &key, 1));
}

/// Every batch is among these keys' primes and moduli.
fn with_avx512(tracer: &mut Tracer<'_>) {
    use_features(tracer, Features::Avx512);
    [2048, 3072, 4096].into_iter().for_each(|bits| whole(tracer, RsaCrt, bits));
    [1024, 1536].into_iter().for_each(|bits| whole(tracer, RsaPlain, bits));
    import_and_sign(tracer, &Key::rsa(RsaCrt, 2047, &number(65537)), 2 * sample());
    for curve in Curve::ALL.into_iter().filter(|&curve| has_packs(curve)) {
        CurveKey::generate(tracer, curve).use_every_way(tracer);
    }
    if tracer.can_run_natively() || tinkey_oracle::soak() {
        tracer.sample(sample());
        generate(tracer, 2048);
    } else {
        tinkey_oracle::skip(
            "key generation with AVX-512",
            "emulating all of it needs TINKEY_SOAK=1",
        );
    }
}

/// The known-answer test is short, and reaches all code for IFMA.
fn aborts_with_avx512(tracer: &mut Tracer<'_>) {
    tracer.use_features(Features::Avx512);
    tracer.abort(Aborts::AtEachInstruction);
    until_no_abort(tracer, |tracer| assert_eq!(tracer.check_features().unwrap(), Ok(())));
    tracer.abort(Aborts::AtRandom(150_000));
    whole(tracer, RsaCrt, 2048);
}

/// Strikes in later rounds of loops too.
fn aborts_at_random(tracer: &mut Tracer<'_>) {
    for (bits, period) in [(1024, 3_000), (2048, 400_000), (3072, 20_000)] {
        tracer.abort(Aborts::AtRandom(period));
        let slices = if bits > 2048 { sample() } else { usize::MAX };
        import_and_sign(tracer, &Key::rsa(RsaCrt, bits, &number(65537)), slices);
    }
    assert!(tracer.coverage().aborts > 1000);
}

fn curve_keys(tracer: &mut Tracer<'_>) {
    for curve in Curve::ALL {
        CurveKey::generate(tracer, curve);
        CurveKey::import(tracer, curve).use_every_way(tracer);
    }
}

/// On both sides of where the padding takes another block, or the blocks another step.
fn message_lengths(tracer: &mut Tracer<'_>) {
    let key = CurveKey::import(tracer, Curve::Ed25519);
    for len in [0, 47, 48, 79, 80, 1967, 1968, 1999, 2000, 50_000] {
        key.sign_message(tracer, len);
    }
    let key = CurveKey::import(tracer, Curve::P256);
    [1, 20, 64].into_iter().for_each(|len| key.sign_digest(tracer, len));
}

fn refusals_on_curves(tracer: &mut Tracer<'_>) {
    for curve in Curve::ALL {
        let key = CurveKey::import(tracer, curve);
        key.refuse_imports(tracer);
        key.refuse_damage(tracer);
        if curve.descriptor().derives {
            key.refuse_peer(tracer);
        }
    }
}

fn aborts_at_each_instruction_of_curves(tracer: &mut Tracer<'_>) {
    let keys = Curve::ALL.map(|curve| CurveKey::import(tracer, curve));
    tracer.abort(Aborts::AtEachInstruction);
    // One request at a time, and only its first slices: the later ones run the same instructions.
    tracer.sample(1);
    for key in &keys {
        for request in key.requests() {
            until_no_abort(tracer, |tracer| request(key, tracer));
        }
    }
}

fn aborts_at_random_on_curves(tracer: &mut Tracer<'_>) {
    for period in [20_000, 200_000] {
        tracer.abort(Aborts::AtRandom(period));
        for curve in Curve::ALL {
            CurveKey::generate(tracer, curve).use_every_way(tracer);
        }
    }
    assert!(tracer.coverage().aborts > 1000);
}

fn secret_keys(tracer: &mut Tracer<'_>) {
    for size in SIZES {
        SecretKey::generate(tracer, size);
        let key = SecretKey::import(tracer, size);
        key.use_every_way(tracer);
        key.authenticate_in_parts(tracer);
        key.refuse_forgeries(tracer);
        rewrap::moves(tracer, &key.wrapped);
    }
}

/// On a CPU that lacks a path, this is the only test of that path's answers.
fn secret_keys_on_each_path(tracer: &mut Tracer<'_>) {
    for features in Features::ALL {
        use_features(tracer, features);
        SIZES[..3].iter().for_each(|&size| SecretKey::import(tracer, size).use_at_length(tracer));
    }
}

fn aborts_with_secret_keys(tracer: &mut Tracer<'_>) {
    let keys = SIZES.map(|size| SecretKey::import(tracer, size));
    for features in Features::ALL {
        tracer.use_features(features);
        tracer.abort(Aborts::AtEachInstruction);
        for key in &keys {
            for case in key.cases() {
                until_no_abort(tracer, |tracer| key.check(tracer, &case));
            }
        }
        tracer.abort(Aborts::AtRandom(3_000));
        keys.iter().for_each(|key| key.use_every_way(tracer));
    }
}

/// The paths on which a routine for polynomials has a form of its own.
const LATTICE_PATHS: [Features; 3] = [Features::Baseline, Features::Vaes, Features::Avx512];

/// A key of each set, and a use of it.
static LATTICE_KEYS: LazyLock<[(LatticeKey, Use); 5]> = LazyLock::new(|| {
    Lattice::ALL.map(|lattice| {
        let key = LatticeKey::new(lattice, &seed(lattice));
        let case = key.usual_use();
        (key, case)
    })
});

fn refusals_and_rewrapping_of_lattices(tracer: &mut Tracer<'_>) {
    for (key, case) in &*LATTICE_KEYS {
        key.refuse(tracer, case);
        rewrap::moves(tracer, &key.wrapped);
        rewrap::refusals(tracer, &key.wrapped);
        rewrap::restricts(tracer, &key.wrapped);
    }
}

fn lattice_keys(tracer: &mut Tracer<'_>) {
    for features in LATTICE_PATHS {
        use_features(tracer, features);
        for (key, case) in &*LATTICE_KEYS {
            LatticeKey::import(tracer, key.lattice, &key.seed);
            LatticeKey::generate(tracer, key.lattice);
            key.check(tracer, case);
        }
    }
}

/// A key that needs a long stream, and attempts that break one bound alone. The bound on c t₀ is left out:
/// only ML-DSA-44 can break it, once in millions of attempts.
fn rare_signatures(tracer: &mut Tracer<'_>) {
    let (long, key) =
        (LatticeKey::new(Lattice::MlDsa65, &seed_with_long_stream()), &LATTICE_KEYS[0].0);
    let with_long = long.signing(|attempts| attempts.len() == 1);
    let breaking = [0, 1, 3].map(|bound| {
        let broken = std::array::from_fn(|index| index == bound);
        key.signing(|attempts| attempts.iter().any(|attempt| attempt.broken == broken))
    });
    for features in LATTICE_PATHS {
        use_features(tracer, features);
        LatticeKey::import(tracer, long.lattice, &long.seed);
        long.check(tracer, &with_long);
        breaking.iter().for_each(|case| key.check(tracer, case));
    }
}

/// Neither a branch nor an address tells a rejected ciphertext from a valid one.
fn rejected_ciphertexts(tracer: &mut Tracer<'_>) {
    for (key, _) in LATTICE_KEYS.iter().filter(|(key, _)| key.lattice.kem().is_some()) {
        let cases = key.decapsulations();
        for features in LATTICE_PATHS {
            use_features(tracer, features);
            let footprints = cases.each_ref().map(|case| {
                key.check(tracer, case);
                tracer.take_footprint()
            });
            assert_eq!(footprints, [footprints[0]; 4]);
        }
    }
}

fn aborts_at_each_instruction_of_lattices(tracer: &mut Tracer<'_>) {
    tracer.abort(Aborts::AtEachInstruction);
    tracer.sample(1);
    for features in LATTICE_PATHS {
        tracer.use_features(features);
        for (key, case) in &*LATTICE_KEYS {
            until_no_abort(tracer, |tracer| key.check(tracer, case));
            until_no_abort(tracer, |tracer| _ = LatticeKey::import(tracer, key.lattice, &key.seed));
        }
    }
}

fn aborts_at_random_with_lattices(tracer: &mut Tracer<'_>) {
    for features in LATTICE_PATHS {
        tracer.use_features(features);
        tracer.abort(Aborts::AtRandom(40_000));
        for (key, case) in &*LATTICE_KEYS {
            key.check(tracer, case);
        }
    }
    assert!(tracer.coverage().aborts > 300);
}

/// The shortest and the longest key, and some between.
fn rewrapping(tracer: &mut Tracer<'_>) {
    tracer.sample(0);
    let rsa = [(RsaCrt, 1024), (RsaCrt, 4096), (RsaPlain, 1536)]
        .map(|(algorithm, bits)| Key::rsa(algorithm, bits, &number(65537)).import(tracer));
    let curves = Curve::ALL.map(|curve| CurveKey::import(tracer, curve).wrapped);
    tracer.sample(usize::MAX);
    for key in rsa.iter().chain(&curves) {
        rewrap::moves(tracer, key);
        rewrap::refusals(tracer, key);
        rewrap::restricts(tracer, key);
    }
}

fn aborts_in_rewrapping(tracer: &mut Tracer<'_>) {
    tracer.sample(0);
    let key = Key::small().import(tracer);
    tracer.sample(usize::MAX);
    tracer.abort(Aborts::AtEachInstruction);
    until_no_abort(tracer, |tracer| rewrap::moves(tracer, &key));
    tracer.abort(Aborts::AtRandom(3_000));
    (0..10).for_each(|_| rewrap::moves(tracer, &key));
}

fn exchanges(tracer: &mut Tracer<'_>) {
    let donor = &mut Tracer::new(Program::linked(), 2);
    donor.sample(0);
    exchange::enclose(tracer).unwrap();
    exchange::unlock(tracer).unwrap();
    exchange::heal(tracer, donor).unwrap();
    exchange::refusals(tracer).unwrap();
}

fn aborts_in_exchanges(tracer: &mut Tracer<'_>) {
    tracer.abort(Aborts::AtEachInstruction);
    tracer.sample(1);
    until_no_abort(tracer, |tracer| exchange::enclose(tracer).unwrap());
    until_no_abort(tracer, |tracer| exchange::unlock(tracer).unwrap());
}

#[test]
fn whole_code_is_covered() {
    let (program, coverage) = (Program::linked(), coverage());
    println!("{} instructions traced, {} aborts", coverage.instructions, coverage.aborts);
    assert_eq!(coverage.routines_not_run(), []);
    for (missed, what) in
        [(coverage.not_reached(program), "reached"), (coverage.not_aborted(program), "aborted at")]
    {
        assert!(
            missed.is_empty(),
            "{} instructions never {what}, from {}",
            missed.len(),
            missed[0]
        );
    }
}
