//! The emulator's model of each form of an instruction: its values are those of a real CPU, and
//! its marks cover everything that a secret can change.

use crate::forms;
use crate::native::{has_avx512, Assembled};
use fastrand::Rng;
use tinkey_leakcheck::CpuidFeature::{AVX512F, AVX512VL, AVX512_IFMA, VAES};
use tinkey_leakcheck::{Cpuid, Snippet, State, Violation};

/// On how many states each form runs.
const ROUNDS: usize = 16;

/// Random contents. Bits at random are never equal, zero or a small count, so each run of eight
/// words has a kind of its own, and one of the kinds mixes the others.
fn random_state(random: &mut Rng) -> State<u64> {
    let (shared, mut kind, mut count) = (random.u64(..), 0, 0);
    State::from_fn(|| {
        if count % 8 == 0 {
            kind = random.u8(..14);
        }
        count += 1;
        match if kind < 8 { kind } else { random.u8(..8) } {
            0 => 0,
            1 => u64::MAX,
            2 => shared,
            3 => random.u64(..70),
            4 => random.u64(..40) << 32 | random.u64(..40),
            _ => random.u64(..),
        }
    })
}

fn random_states() -> Vec<State<u64>> {
    let mut random = Rng::with_seed(2);
    (0..8 * ROUNDS).map(|_| random_state(&mut random)).collect()
}

fn emulate(snippet: &Snippet, allowed: Cpuid, state: &mut State<u64>) -> Result<(), Violation> {
    snippet.run(allowed, state, &mut State::from_fn(|| false))
}

/// Emulates each of `emulated`, and runs its counterpart in `native` on this CPU. Returns the forms
/// whose results differ, and how many this CPU cannot run.
fn differences<'a>(emulated: &'a [String], native: &[String]) -> (Vec<&'a str>, usize) {
    let (ours, theirs) = (Assembled::new(emulated), Assembled::new(native));
    let (mut states, mut random, features) =
        (random_states(), Rng::with_seed(3), Cpuid::of_this_cpu());
    if !has_avx512() {
        // The emulator zeroes these lanes, which this CPU does not have.
        states.iter_mut().flat_map(|state| &mut state.vectors).for_each(|lanes| lanes[4..].fill(0));
    }
    let (mut different, mut skipped) = (Vec::new(), 0);
    for (index, form) in emulated.iter().enumerate() {
        match emulate(&theirs.snippet(index), features, &mut states[0].clone()) {
            Err(Violation::BeyondFeatures) => {
                skipped += 1;
                continue;
            }
            verdict => assert_eq!(verdict, Ok(()), "{}", native[index]),
        }
        let snippet = ours.snippet(index);
        let agrees = (0..ROUNDS).all(|_| {
            let state = random.choice(&states).unwrap();
            let (mut model, mut real) = (state.clone(), state.clone());
            assert_eq!(emulate(&snippet, features, &mut model), Ok(()), "{form}");
            // SAFETY: The emulator has found that the form needs no feature that this CPU lacks, and
            // stays in the state's memory. The forms write no general register beyond the state's.
            unsafe { theirs.run(index, &mut real) };
            model == real
        });
        different.extend((!agrees).then_some(form.as_str()));
    }
    (different, skipped)
}

/// Returns how many of the forms were compared.
fn compare_with_cpu(kind: &str, forms: &[String]) -> usize {
    let (different, skipped) = differences(forms, forms);
    assert_eq!(different, [""; 0], "the emulator and the CPU differ on these");
    if skipped != 0 {
        let what = format!("comparing {skipped} of {} {kind} forms with the CPU", forms.len());
        tinkey_oracle::skip(what, "it lacks their features");
    }
    forms.len() - skipped
}

#[test]
fn vex_forms_compute_what_the_cpu_does() {
    assert_ne!(compare_with_cpu("VEX", &forms::vex()), 0);
}

#[test]
fn avx512_forms_compute_what_the_cpu_does() {
    assert_eq!(compare_with_cpu("AVX-512", &forms::avx512()) != 0, has_avx512());
}

#[test]
fn a_difference_from_the_cpu_shows() {
    let (emulated, native): (Vec<_>, Vec<_>) = [
        ("vpaddq ymm1, ymm2, ymm3", "vpaddd ymm1, ymm2, ymm3"),
        ("vpaddq ymm1, ymm2, ymm3", "vpaddq xmm1, xmm2, xmm3"),
        ("vmovdqu [rsi], ymm1", "vmovdqu [rsi + 8], ymm1"),
        ("vpextrq rdx, xmm1, 0", "vpextrq rdx, xmm1, 1"),
    ]
    .map(|(emulated, native)| (emulated.to_owned(), native.to_owned()))
    .into_iter()
    .unzip();
    assert_eq!(differences(&emulated, &native).0, emulated);
}

/// The forms in which changing only some words changes a result that has no mark. Those words are
/// marked if `are_marked`. A form may also refuse them, as a store of a marked value does.
fn unmarked_changes(forms: &[String], are_marked: bool) -> Vec<&str> {
    let (code, states, mut random) = (Assembled::new(forms), random_states(), Rng::with_seed(4));
    // Each trial is two states, and the words in which they may differ.
    let trials: Vec<_> = (states.iter().zip(states.iter().rev()))
        .map(|(first, other)| {
            let one_in = random.u8(2..10);
            let changed = State::from_fn(|| random.u8(..one_in) == 0);
            let mut words = first.words().zip(other.words()).zip(changed.words());
            let second = State::from_fn(|| match words.next().unwrap() {
                ((_, &other), true) => other,
                ((&first, _), false) => first,
            });
            drop(words);
            ([first.clone(), second], changed)
        })
        .collect();

    let is_faulty = |&(index, form): &(usize, &String)| {
        let snippet = code.snippet(index);
        assert_eq!(emulate(&snippet, Cpuid::ALL, &mut states[0].clone()), Ok(()), "{form}");
        (0..ROUNDS).any(|_| {
            let (pair, changed) = random.choice(&trials).unwrap();
            let [first, second] = pair.clone().map(|mut values| {
                let mut marks = if are_marked { changed.clone() } else { State::from_fn(|| false) };
                snippet.run(Cpuid::ALL, &mut values, &mut marks).map(|()| (values, marks))
            });
            let (Ok((first, marks)), Ok((second, other_marks))) = (&first, &second) else {
                return first.err() != second.err();
            };
            let mut words = first.words().zip(second.words()).zip(marks.words());
            marks != other_marks || words.any(|((a, b), is_marked)| a != b && !is_marked)
        })
    };
    forms.iter().enumerate().filter(is_faulty).map(|(_, form)| form.as_str()).collect()
}

#[test]
fn marks_cover_all_that_a_secret_changes() {
    assert_eq!(unmarked_changes(&[forms::vex(), forms::avx512()].concat(), true), [""; 0]);
}

#[test]
fn a_change_without_a_mark_shows() {
    let forms = ["vpermq zmm1{k1}, zmm2, zmm3".to_owned()];
    assert_eq!(unmarked_changes(&forms, false), forms);
}

fn verdict(text: &str, allowed: Cpuid) -> Result<(), Violation> {
    emulate(&Assembled::new(&[text.into()]).snippet(0), allowed, &mut State::from_fn(|| 0))
}

#[test]
fn an_instruction_needs_each_of_its_features() {
    for (text, needed) in [
        ("vaesenc ymm0, ymm1, ymm2", &[VAES][..]),
        ("vaesenc zmm0, zmm1, zmm2", &[AVX512F, VAES]),
        ("vpxorq xmm16, xmm16, xmm16", &[AVX512F, AVX512VL]),
        ("vpmadd52luq zmm0, zmm1, zmm2", &[AVX512_IFMA]),
        ("kxorw k1, k1, k1", &[AVX512F]),
    ] {
        assert_eq!(verdict(text, Cpuid::BASELINE.with(needed)), Ok(()), "{text}");
        for missing in 0..needed.len() {
            let allowed = Cpuid::BASELINE.with(&needed[..missing]).with(&needed[missing + 1..]);
            assert_eq!(verdict(text, allowed), Err(Violation::BeyondFeatures), "{text}");
        }
    }
    let baseline = "vaesenc xmm0, xmm1, xmm2; mulx rax, rcx, rdx; adox rax, rcx; paddq mm0, mm1";
    assert_eq!(verdict(baseline, Cpuid::BASELINE), Ok(()));
}

#[test]
fn a_masked_move_touches_only_the_lanes_that_it_selects() {
    for (access, beyond) in [
        ("vmovdqu64 zmm0{k1}{z}, [rsi + 224]", Violation::StrayRead),
        ("vmovdqu64 [rsi + 224]{k1}, zmm0", Violation::StrayWrite),
    ] {
        let under =
            |mask| verdict(&format!("mov eax, {mask}; kmovw k1, eax; {access}"), Cpuid::ALL);
        assert_eq!([under(0x0f), under(0x1f)], [Ok(()), Err(beyond)]);
    }
}

#[test]
fn what_is_not_modelled_is_refused() {
    for text in [
        "vpgatherqq zmm0{k1}, [rsi + zmm1]",
        "vpcompressq zmm0{k1}, zmm1",
        "vpmullq zmm0, zmm1, zmm2",
        "vpmovq2m k1, zmm1",
        "vpbroadcastmb2q zmm1, k1",
    ] {
        assert_eq!(verdict(text, Cpuid::ALL), Err(Violation::UnknownInstruction), "{text}");
    }
}
