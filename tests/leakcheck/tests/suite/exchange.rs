//! The blinded unlock and the exchange between two CPUs, with OpenSSL as the holder, and a bug against
//! each rule of their three routines.

use crate::curves::{assert_declassified, verdict};
use crate::rewrap::NEW;
use crate::seeded::source;
use crate::source::Source;
use tinkey_core::slot::{Point, Slot};
use tinkey_core::Error;
use tinkey_leakcheck::Violation::{self, *};
use tinkey_leakcheck::{Finding, Rdrand, Tracer, MASTER_KEY};
use tinkey_oracle::master::vault_of;
use tinkey_oracle::slot::Holder;
use tinkey_registers::step::Routine::{self, Adopt, Enclose, IsZero, Seed, Unwrap};
use tinkey_registers::Scalar;

/// Gives the tracer a temporary master key. An abort may leave it with neither the old key nor the new,
/// and then it starts over, as the module does.
pub fn seed(tracer: &mut Tracer<'_>) -> Result<(), Finding> {
    loop {
        let before = tracer.master_key();
        match tracer.with_backend(|backend| backend.seed())? {
            Ok(identifier) => {
                let after = tracer.master_key();
                assert!(before.chunks(8).zip(after.chunks(8)).all(|(old, new)| old != new));
                assert_eq!(identifier, vault_of(&after));
                assert_declassified(
                    tracer,
                    &[vec![(Seed, identifier.into())], verdict(Seed, true)],
                );
                tracer.custody().vault = identifier;
                return Ok(());
            }
            Err(error) => assert_eq!(error, Error::MasterKeyLost),
        }
        tracer.custody().vault = vault_of(&tracer.master_key());
    }
}

/// The backend's verdict on `point`. If the slot opens, the tracer takes its master key.
fn adopt(
    tracer: &mut Tracer<'_>,
    (scalar, point): (&Scalar, &Point),
    slot: &Slot,
) -> Result<Result<(), Error>, Finding> {
    let mut pad = [0; 32];
    let opened = tracer.with_backend(|backend| backend.adopt(scalar, point, slot, &mut pad))?;
    let before = [verdict(Unwrap, true), verdict(IsZero, opened != Err(Error::InvalidPoint))];
    let last = [vec![(Adopt, pad.into())], verdict(Adopt, opened.is_ok())];
    let steps = if opened == Err(Error::InvalidPoint) { 2 } else { 4 };
    assert_declassified(tracer, &[before, last].concat()[..steps]);
    if opened.is_ok() {
        (tracer.custody().pad, tracer.custody().vault) = (pad, slot.vault);
    }
    Ok(opened)
}

pub fn unlock(tracer: &mut Tracer<'_>) -> Result<(), Finding> {
    let holder = Holder::generate();
    let slot = holder.enrol(&NEW);
    seed(tracer)?;
    let (scalar, x) = tracer.with_backend(|backend| backend.challenge(&slot))?.unwrap();
    assert_ne!(x, slot.point.x);
    assert_eq!(adopt(tracer, (&scalar, &holder.answer(&x)), &slot)?, Ok(()));
    assert_eq!(tracer.master_key(), NEW);
    Ok(())
}

pub fn enclose(tracer: &mut Tracer<'_>) -> Result<(), Finding> {
    let holder = Holder::generate();
    let slot = tracer.with_backend(|backend| backend.enclose(&holder.point()))?.unwrap();
    assert_eq!((holder.open(&slot), slot.vault), (tracer.master_key(), tracer.custody().vault));
    let last = [(Enclose, slot.ciphertext.to_vec()), verdict(Enclose, true).remove(0)];
    assert!(tracer.declassified().ends_with(&last));
    Ok(())
}

/// The traced CPU gets its key from another.
pub fn heal(tracer: &mut Tracer<'_>, donor: &mut Tracer<'_>) -> Result<(), Finding> {
    seed(tracer)?;
    let (scalar, point) = tracer.with_backend(|backend| backend.invitation())?.unwrap();
    let slot = donor.with_backend(|backend| backend.enclose(&point))?.unwrap();
    assert_eq!(adopt(tracer, (&scalar, &slot.point), &slot)?, Ok(()));
    assert_eq!(tracer.master_key(), MASTER_KEY);
    Ok(())
}

/// Nothing but a verdict comes of a wrong answer, of a point off the curve, or of a bad RDRAND.
pub fn refusals(tracer: &mut Tracer<'_>) -> Result<(), Finding> {
    let holder = Holder::generate();
    let slot = holder.enrol(&NEW);
    let (scalar, x) = tracer.with_backend(|backend| backend.challenge(&slot))?.unwrap();
    let (right, mut damaged) = (holder.answer(&x), slot);
    damaged.ciphertext[31] ^= 1;
    let off_curve = Point { y: right.x, ..right };
    for (point, slot, error) in [
        (Holder::generate().answer(&x), slot, Error::WrongAnswer),
        (holder.answer(&slot.point.x), slot, Error::WrongAnswer),
        (right, damaged, Error::WrongAnswer),
        (off_curve, slot, Error::InvalidPoint),
        (Point::default(), slot, Error::InvalidPoint),
    ] {
        assert_eq!(adopt(tracer, (&scalar, &point), &slot)?, Err(error));
    }
    for point in [off_curve, Point::default(), Point { x: [0xff; 32], ..right }] {
        let challenge =
            tracer.with_backend(|backend| backend.challenge(&Slot { point, ..slot }))?;
        let enclosed = tracer.with_backend(|backend| backend.enclose(&point))?;
        assert_eq!([challenge.err(), enclosed.err()], [Some(Error::InvalidPoint); 2]);
    }

    let (good, before) = ([11, 22, 33, 44].map(Some), tracer.master_key());
    for (word, other) in (0..4).flat_map(|word| (0..=word).map(move |other| (word, other))) {
        let mut results = good;
        results[word] = good[other].filter(|_| other != word);
        tracer.set_rdrand(Rdrand::Repeating(results));
        assert_eq!(tracer.with_backend(|backend| backend.seed())?, Err(Error::NoRandomness));
        assert_declassified(tracer, &[vec![(Seed, vec![0; 16])], verdict(Seed, false)]);
        assert_eq!(tracer.master_key(), before);
    }
    tracer.set_rdrand(Rdrand::Repeating(good));
    seed(tracer)
}

fn violation(source: Source) -> Option<(Violation, Routine)> {
    let program = source.assemble();
    let tracer = &mut Tracer::new(&program, 1);
    let finding = enclose(tracer).and_then(|()| unlock(tracer)).err()?;
    Some((finding.violation, finding.routine?))
}

#[test]
fn the_source_has_no_finding_until_it_is_edited() {
    assert_eq!(violation(source()), None);
}

macro_rules! bugs {
    ($($name:ident: $violation:ident in $routine:ident = $start:literal => $text:literal;)*) => {$(
        #[test]
        fn $name() {
            let source = source().replace(stringify!($routine), $start, $text);
            assert_eq!(violation(source), Some(($violation, $routine)));
        }
    )*};
}

bugs! {
    random_word_in_ram: UnsealedStore in Seed = "rdrand" => "&; mov [rbp + scratch], rax";
    branch_on_a_random_word: SecretBranch in Seed = "rdrand" => "rdrand rbx; test rbx, rbx; js 1f; 1: &";
    public_word_in_a_debug_register: WrongResult in Seed = "mov qword ptr [rsi + 0]" => "mov eax, 7; &";
    rdrand_in_another_routine: BeyondFeatures in Adopt = "vptest" => "rdrand rbx; &";
    debug_register_written_by_another_routine: StrayWrite in Adopt =
        "mov rax, qword ptr [rsi + 0]" => "mov [rsi], rbx; &";
    opened_master_key_in_ram: UnsealedStore in Adopt = "vptest" => "store xmm0; &";
    branch_on_the_identifier: SecretBranch in Adopt = "vptest" => "&; je 1f; 1:";
    pad_that_is_the_debug_registers: MasterKeyExposed in Adopt =
        "movzx rdi" => "&; vpxor xmm0, xmm0, xmm0";
    master_key_enclosed_under_nothing: MasterKeyExposed in Enclose =
        "movzx rdi" => "&; vpxor xmm0, xmm0, xmm0";
    wrapping_key_in_ram: UnsealedStore in Enclose = "vptest" => "store xmm0; &";
}
