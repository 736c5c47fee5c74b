//! Damages the queue itself. The assembly must refuse what it finds there, and write nothing.

use crate::bench::{routine, step, step_by_step, Bench, Raw, A, B, C, OUT, TABLE};
use crate::curves::{import, public_part};
use crate::keys::{vault, MASTER_KEY};
use std::collections::HashMap;
use std::mem::offset_of;
use std::ops::Range;
use tinkey_abi::operation::{
    DECAPSULATE, DERIVE, ECDSA_SIGN, EDDSA_SIGN, GENERATE, IMPORT, MLDSA_SIGN,
};
use tinkey_abi::MAX_OUTPUT;
use tinkey_core::curve::Curve;
use tinkey_core::key::Algorithm;
use tinkey_core::secret::Secret;
use tinkey_core::{Backend, Error, Request};
use tinkey_engine::Native;
use tinkey_leakcheck::Violation;
use tinkey_oracle::secret::every_operation;
use tinkey_oracle::{master, FixedHost};
use tinkey_registers::step::{
    at, has_comb, has_ladder, has_packs, is_wide, Batch, Field, Operand, Purpose, Routine, Step,
};
use tinkey_registers::workspace::{Control, Cursor, Envelope, Tile};
use tinkey_registers::{Features, LargeWorkspace, Registers, Slice, Workspace};

/// Performs `request`, with `run` in the place of each call of the assembly.
fn perform(request: &Request<'_>, run: impl FnMut(&Native, &Slice<'_>)) -> Result<usize, Error> {
    with_backend(run, |backend| backend.perform(request, &mut [0; MAX_OUTPUT]))
}

type Host<'a> = FixedHost<&'a mut dyn FnMut(&Slice<'_>)>;

fn with_backend<T>(
    mut run: impl FnMut(&Native, &Slice<'_>),
    work: impl FnOnce(&mut Registers<'_, Host<'_>>) -> T,
) -> T {
    let native = Native::new(&MASTER_KEY, vault()).unwrap();
    let mut host: Host<'_> =
        FixedHost { vault: vault(), fresh: 5, count: 0, run: &mut |slice| run(&native, slice) };
    work(&mut Registers::new(&mut host, &mut *Box::<LargeWorkspace>::default()))
}

/// Flips each bit of `bytes` in turn, and lets the assembly try the step.
fn assert_each_flip_is_refused(
    native: &Native,
    slice: &Slice<'_>,
    raw: &mut Raw,
    bytes: Range<usize>,
) {
    let (body, verdict) = (raw.bytes()[Workspace::BODY..].to_vec(), raw.control().verdict);
    for (byte, bit) in bytes.flat_map(|byte| (0..8).map(move |bit| (byte, 1 << bit))) {
        raw.bytes()[byte] ^= bit;
        let cursor = raw.control().cursor;
        native.run(slice);
        let control = raw.control();
        assert_eq!((control.refused, control.cursor, control.verdict), (1, cursor, verdict));
        assert!(
            raw.bytes()[Workspace::BODY..] == body,
            "bit {bit:#x} of byte {byte} had an effect"
        );
        raw.bytes()[byte] ^= bit;
        raw.control().refused = 0;
    }
}

/// Signs, and turns the counter back by its top bit after the key has been unwrapped. Returns
/// the answer, and whether a second slice then sealed under counters that the first had used.
fn sign_with_the_counter_turned_back(mends_the_copy: bool) -> (Result<usize, Error>, bool) {
    let key = import(Curve::P256, &[9], &[]).unwrap();
    let (mut slices, mut reused) = (0, false);
    let answer = perform(&Request::parse(ECDSA_SIGN, &key, &[1]).unwrap(), |native, slice| {
        let mut raw = Raw(slice.as_mut_ptr());
        slices += 1;
        if slices != 2 {
            return native.run(slice);
        }
        let used = raw.control().counter_at_exit;
        let back = used ^ 1 << used.ilog2();
        raw.control().counter = u128::from(back).to_le_bytes();
        if mends_the_copy {
            raw.control().counter_at_exit = back;
        }
        let counters = |raw: &mut Raw| -> Vec<u64> {
            let tiles = raw.bytes()[Workspace::BODY..].chunks_exact(size_of::<Tile>());
            tiles.map(|tile| u64::from_le_bytes(*tile.first_chunk().unwrap())).collect()
        };
        step_by_step(slice, |raw, _| {
            let before = counters(raw);
            if raw.control().refused == 0 {
                native.run(slice);
            }
            let mut tiles = counters(raw).into_iter().zip(before);
            reused |= tiles.any(|(new, old)| new != old && (back + 1..=used).contains(&new));
        });
    });
    (answer, reused)
}

#[test]
fn a_counter_that_was_turned_back_seals_nothing() {
    assert_eq!(sign_with_the_counter_turned_back(false), (Err(Error::Fault), false));
    // The control: without the check, keystream is used twice and nothing notices.
    assert_eq!(sign_with_the_counter_turned_back(true), (Ok(64), true));
}

#[test]
fn no_flipped_bit_changes_whether_avx512_is_cleared() {
    let run = |step, flips: u32| {
        let mut bench = Bench::new();
        [A, B, C].into_iter().for_each(|place| bench.seal(place, 2, &3u8.into()));
        let features = bench.queue(step);
        bench.raw().control().uses_avx512 ^= flips;
        let ended = bench.emulate(features).map_err(|finding| finding.violation);
        ended.map(|()| bench.raw().control().refused == 0)
    };
    let batch = Batch::of(1, 2).unwrap() as usize;
    let wide = step!(MultiplyIfma { batch, out: OUT, a: A, b: B, modulus: C });
    let narrow = step!(Inverse { out: OUT, a: C });
    for bit in 0..u32::BITS {
        assert_eq!([narrow, wide].map(|step| run(step, 1 << bit)), [Ok(true), Ok(true)]);
    }
    // The controls: enough flips do change it.
    assert_eq!(run(narrow, 3), Err(Violation::BeyondFeatures));
    assert_eq!(run(wide, u32::MAX), Ok(false));
}

#[test]
fn no_flipped_bit_of_a_step_or_of_the_cursor_lets_anything_run() {
    let cursor = Workspace::CONTROL + offset_of!(Control, cursor);
    let [p256, p521, ed25519] =
        [Curve::P256, Curve::P521, Curve::Ed25519].map(|curve| import(curve, &[9], &[]).unwrap());
    let (same_vault, bits) = (vault(), 2048u16.to_le_bytes());
    let [mldsa, mlkem] = [Algorithm::MlDsa44, Algorithm::MlKem768]
        .map(|algorithm| crate::keys::perform(GENERATE, &[algorithm as u8], &[]).unwrap());
    let requests = [
        Request::parse(MLDSA_SIGN, &mldsa, &[1; 64]),
        Request::parse(DECAPSULATE, &mlkem, &[1; 1088]),
        Request::parse(ECDSA_SIGN, &p256, &[1]),
        Request::parse(DERIVE, &p256, public_part(&p256)),
        Request::parse(ECDSA_SIGN, &p521, &[1]),
        Request::parse(DERIVE, &p521, public_part(&p521)),
        Request::parse(EDDSA_SIGN, &ed25519, &[1]),
        Request::rewrap(&p256, &MASTER_KEY, &MASTER_KEY, &same_vault),
        Request::parse(GENERATE, &[Algorithm::RsaCrt as u8], &bits),
    ];
    let mut tried = HashMap::new();
    let mut flip_and_run = |native: &Native, slice: &Slice<'_>| {
        step_by_step(slice, |raw, offset| {
            let count = tried.entry(routine(&Step(*raw.entry(offset)))).or_insert(0);
            *count += 1;
            if *count <= 20 {
                assert_each_flip_is_refused(native, slice, raw, offset..offset + size_of::<Step>());
                assert_each_flip_is_refused(
                    native,
                    slice,
                    raw,
                    cursor..cursor + size_of::<Cursor>(),
                );
            }
            native.run(slice);
        });
    };
    for request in requests.map(Result::unwrap) {
        let answer = perform(&request, &mut flip_and_run);
        assert!(answer.is_ok(), "{answer:?}");
    }
    for secret in [Secret::Aes256, Secret::Hmac] {
        let key = crate::secret_keys::import(secret, &[9; 32]);
        for case in every_operation(secret, &[9; 32], &[1; 32]) {
            let request = Request::parse(case.operation, &key, &case.input).unwrap();
            assert_eq!(perform(&request, &mut flip_and_run), Ok(case.answer.len()));
        }
    }
    let exchanged = with_backend(flip_and_run, |backend| {
        let (scalar, point) = backend.invitation()?;
        let slot = backend.enclose(&point)?;
        backend.adopt(&scalar, &slot.point, &slot, &mut [0; 32])?;
        backend.seed()
    });
    assert!(exchanged.is_ok(), "{exchanged:?}");
    // The check comes before the choice of a routine, so the baseline's routines stand for all.
    let mut baseline = Routine::all_forms().filter(|&(_, form)| form == Features::Baseline);
    assert!(baseline.all(|(routine, _)| tried.contains_key(&routine)));
}

/// Imports a key, and flips the one bit that makes its wrapping take a master key from RAM. Returns
/// the answer, and whether RAM then held both the wrapped key and the master key that opens it.
fn import_with_a_flip(mends_the_check_word: bool) -> (Result<usize, Error>, bool) {
    let (private, at) = ([7; 31], at::Wrap::AT);
    let private = [&private[..], &[0; Curve::P256.private_len() - 31]].concat();
    let (request, mut leaked) =
        (Request::parse(IMPORT, &[Algorithm::P256 as u8], &private).unwrap(), false);
    let answer = perform(&request, |native, slice| {
        let mut raw = Raw(slice.as_mut_ptr());
        let step = Step(*raw.entry(Workspace::STEPS));
        if routine(&step) != Routine::Wrap {
            return native.run(slice);
        }
        if mends_the_check_word {
            *raw.entry(Workspace::STEPS) = step.with(at.is_given, 1).0;
        } else {
            raw.bytes()[Workspace::STEPS + at.is_given.offset()] ^= 1;
        }
        native.run(slice);
        let bytes = raw.bytes();
        let [known, envelope, ciphertext] =
            [at.master_key, at.envelope, at.out].map(|x| &bytes[step.get(x)..]);
        let tag = &envelope[offset_of!(Envelope, tag)..][..16];
        let bits =
            u64::from_le_bytes(*envelope[offset_of!(Envelope, lengths)..].first_chunk().unwrap());
        let associated = &envelope[size_of::<Envelope>()..][..bits as usize / 8];
        let wrapped = [associated, &ciphertext[..Curve::P256.private_len()], tag].concat();
        leaked = tag != [0; 16] && master::open(known.first_chunk().unwrap(), &wrapped) == private;
    });
    (answer, leaked)
}

#[test]
fn a_damaged_step_fails_the_request() {
    assert_eq!(import_with_a_flip(false), (Err(Error::Fault), false));
}

#[test]
fn control_without_the_check_word_one_bit_gives_the_key_away() {
    assert!(import_with_a_flip(true).1);
}

#[test]
fn the_assembly_refuses_every_value_that_it_has_no_form_for() {
    let mut bench = Bench::new();
    let mut check = |step: Step, operand: Operand, known: Vec<usize>| {
        for value in (0..1024).chain([0x8000, 0xffff]) {
            assert_eq!(
                bench.accepts(step.with(operand, value)),
                known.contains(&value),
                "{value} in {step:?}"
            );
        }
    };
    let curves = |has: fn(Curve) -> bool| {
        Curve::ALL.into_iter().filter(|&c| has(c)).map(|c| c as usize).collect()
    };
    check(
        step!(Comb { out: OUT, scalar: A }),
        at::Comb::AT.curve,
        curves(|curve| has_comb(curve) && !is_wide(curve)),
    );
    let ladder = step!(Ladder { count: 1, out: OUT, state: A, scalar: B, x: C });
    check(ladder, at::Ladder::AT.curve, curves(|curve| has_ladder(curve) && !is_wide(curve)));
    let comb = step!(CombWide { count: 1, out: OUT, sum: A, digits: B, scratch: TABLE });
    check(comb, at::CombWide::AT.curve, curves(is_wide));
    let ladder =
        step!(LadderWide { count: 1, out: OUT, state: A, scalar: B, x: C, scratch: TABLE });
    check(ladder, at::LadderWide::AT.curve, curves(is_wide));
    let comb = step!(CombIfma { out: OUT, scalar: A });
    check(comb, at::CombIfma::AT.curve, curves(|curve| has_comb(curve) && has_packs(curve)));
    let ladder = step!(LadderIfma { count: 1, out: OUT, state: A, scalar: B, x: C });
    check(ladder, at::LadderIfma::AT.curve, curves(|curve| has_ladder(curve) && has_packs(curve)));
    let divide = step!(Divide { tiles: 1, out: OUT, a: A, b: B });
    let fields = |wide| Field::all().filter(|f| f.is_wide() == wide).map(Field::number).collect();
    check(divide, at::Divide::AT.field, fields(false));
    check(step!(Reciprocal { out: OUT, a: A }), at::Reciprocal::AT.field, fields(true));
    let purposes = Purpose::ALL.map(|purpose| purpose as usize).into();
    check(step!(Draw { tiles: 1, out: OUT }), at::Draw::AT.purpose, purposes);
    let unwrap = step!(Unwrap {
        tiles: 1,
        blocks: 1,
        out: OUT,
        envelope: A,
        ciphertext: B,
        master_key: TABLE
    });
    check(unwrap, at::Unwrap::AT.is_given, vec![0, 1]);
    let batches = |most| {
        Batch::ALL.into_iter().filter(move |b| b.numbers() <= most).map(|b| b as usize).collect()
    };
    check(
        step!(MultiplyIfma { out: OUT, a: A, b: B, modulus: C }),
        at::MultiplyIfma::AT.batch,
        batches(1),
    );
    let windows =
        step!(WindowsIfma { count: 1, out: OUT, power: A, exponents: B, moduli: C, tables: TABLE });
    check(windows, at::WindowsIfma::AT.batch, batches(2));
    let tables = step!(TablesIfma { out: TABLE, first: A, bases: B, moduli: C });
    check(tables, at::TablesIfma::AT.batch, batches(2));

    let unknown = (0..=u16::MAX).map(Step::new).filter(|step| Routine::of(step).is_none());
    assert!(unknown.chain([Step([0; 4]), Step([u64::MAX; 4])]).all(|step| !bench.accepts(step)));
}
