//! Secret keys under the checker: every mode, with the whole list of what it makes public.

use crate::keys::{open, perform, trace};
use crate::seeded::source;
use crate::source::Source;
use tinkey_abi::mac::{AFTER_STATE, PART_UNIT, UNFINISHED};
use tinkey_abi::mode;
use tinkey_abi::operation::{DECRYPT, ENCRYPT, GENERATE, IMPORT, MAC, UNWRAP, WRAP};
use tinkey_core::secret::Secret;
use tinkey_core::Error;
use tinkey_leakcheck::Violation::{self, *};
use tinkey_leakcheck::{Finding, Tracer};
use tinkey_oracle::secret::{self as oracle, algorithm, input, Case, WRAP_IVS};
use tinkey_registers::step::Routine::{self, *};
use tinkey_registers::Features;

/// Each type, and HMAC keys on both sides of a block of each hash.
pub const SIZES: [(Secret, usize); 6] = [
    (Secret::Aes128, 16),
    (Secret::Aes256, 32),
    (Secret::Hmac, 20),
    (Secret::Hmac, 64),
    (Secret::Hmac, 100),
    (Secret::Hmac, 200),
];

/// Enough blocks for two groups, a register and a single one, at every width of register.
const TEXT_LEN: usize = 71 * 16;

fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| rng.u8(..)).collect()
}

/// What one routine has made public in the latest operation, without the verdicts.
fn results(tracer: &Tracer<'_>, routine: Routine) -> Vec<Vec<u8>> {
    let own =
        tracer.declassified().iter().filter(|(by, result)| *by == routine && result.len() > 4);
    own.map(|(_, result)| result.clone()).collect()
}

/// Whether each of the latest operation's numbers was zero, of those that it asked that of.
fn verdicts(tracer: &Tracer<'_>) -> Vec<bool> {
    let own = tracer.declassified().iter().filter(|(by, _)| *by == IsZero);
    own.map(|(_, verdict)| verdict[0] == 1).collect()
}

/// `parts` as `Reveal` gives them: each in whole tiles.
fn tiles(parts: &[&[u8]]) -> Vec<Vec<u8>> {
    let chunks = parts.iter().flat_map(|part| part.chunks(64));
    chunks.map(|chunk| [chunk, &[0; 64][chunk.len()..]].concat()).collect()
}

pub struct SecretKey {
    secret: Secret,
    bytes: Vec<u8>,
    pub wrapped: Vec<u8>,
}

impl SecretKey {
    pub fn import(tracer: &mut Tracer<'_>, (secret, len): (Secret, usize)) -> Self {
        let bytes = bytes(len as u64, len);
        let wrapped = perform(tracer, IMPORT, &[algorithm(secret)], &bytes).unwrap();
        assert_eq!(open(&wrapped)[..len], bytes);
        Self::made(tracer, (secret, len), wrapped)
    }

    pub fn generate(tracer: &mut Tracer<'_>, (secret, len): (Secret, usize)) -> Self {
        let bits = (8 * len as u16).to_le_bytes();
        let wrapped = perform(tracer, GENERATE, &[algorithm(secret)], &bits).unwrap();
        Self::made(tracer, (secret, len), wrapped)
    }

    /// Making a key reveals its identifier, before and after it is wrapped.
    fn made(tracer: &Tracer<'_>, (secret, len): (Secret, usize), wrapped: Vec<u8>) -> Self {
        let bytes = open(&wrapped)[..len].to_vec();
        let identifier = &oracle::public_part(secret, &bytes)[2..];
        assert_eq!((results(tracer, Reveal), verdicts(tracer)), (tiles(&[identifier; 2]), vec![]));
        Self { secret, bytes, wrapped }
    }

    pub fn cases(&self) -> Vec<Case> {
        oracle::every_operation(self.secret, &self.bytes, &bytes(1, TEXT_LEN))
    }

    /// The checker itself holds the steps that encrypt and decrypt to their answers.
    pub fn check(&self, tracer: &mut Tracer<'_>, case: &Case) {
        let Case { operation, input, answer } = case;
        assert_eq!(perform(tracer, *operation, &self.wrapped, input).as_ref(), Ok(answer));
        let is_gcm = u32::from(input[0]) == mode::GCM;
        let (revealed, asked) = match *operation {
            ENCRYPT if is_gcm => {
                (tiles(&[&answer[answer.len() - usize::from(input[12])..]]), vec![])
            }
            DECRYPT if is_gcm => (vec![], vec![true]),
            MAC => (tiles(&[answer]), vec![]),
            WRAP => (tiles(&[&answer[..8], &answer[8..]]), vec![]),
            UNWRAP => {
                let lengths = (answer.len()..=answer.len().next_multiple_of(8)).rev();
                (tiles(&[answer]), lengths.map(|len| len == answer.len()).collect())
            }
            _ => (vec![], vec![]),
        };
        assert_eq!((results(tracer, Reveal), verdicts(tracer)), (revealed, asked));
    }

    pub fn use_every_way(&self, tracer: &mut Tracer<'_>) {
        self.cases().iter().for_each(|case| self.check(tracer, case));
    }

    /// A message of several steps, and several slices.
    pub fn use_at_length(&self, tracer: &mut Tracer<'_>) {
        let text = bytes(2, 25_003);
        for code in oracle::codes(self.secret) {
            self.check(tracer, &oracle::mac(&self.bytes, code, &text));
        }
        if self.secret.is_aes() {
            let gcm = oracle::gcm(&self.bytes, [&text[..12], &text[..700], &text], 16);
            let wrap = oracle::key_wrap(&self.bytes, WRAP_IVS[1], &text[..203]);
            gcm.iter().chain(&wrap).for_each(|case| self.check(tracer, case));
        }
    }

    /// Between two parts, nothing is public but the tag of the wrapped state.
    pub fn authenticate_in_parts(&self, tracer: &mut Tracer<'_>) {
        let message = bytes(3, PART_UNIT + 5);
        let (first, last) = message.split_at(PART_UNIT);
        for code in oracle::codes(self.secret) {
            let start = input(&[code.number(), UNFINISHED], &[first]);
            let state = perform(tracer, MAC, &self.wrapped, &start).unwrap();
            let routines: Vec<_> =
                tracer.declassified().iter().map(|(routine, _)| *routine).collect();
            assert_eq!(routines, [Unwrap, Wrap]);
            let input = input(&[code.number(), AFTER_STATE], &[&state, last]);
            self.check(tracer, &Case { input, ..oracle::mac(&self.bytes, code, &message) });
        }
    }

    /// A forgery gets verdicts of no, and nothing else is computed in the open.
    pub fn refuse_forgeries(&self, tracer: &mut Tracer<'_>) {
        let is_checked = |case: &Case| {
            case.operation == UNWRAP
                || case.operation == DECRYPT && u32::from(case.input[0]) == mode::GCM
        };
        for Case { operation, mut input, .. } in self.cases().into_iter().filter(is_checked) {
            *input.last_mut().unwrap() ^= 1;
            assert_eq!(perform(tracer, operation, &self.wrapped, &input), Err(Error::NotAuthentic));
            let after_the_key = &tracer.declassified()[1..];
            assert!(after_the_key.iter().all(|result| *result == (IsZero, vec![0; 4])));
        }
    }
}

/// The first finding while a key of each type is used in every way.
fn finding(source: Source, features: Features) -> Option<Finding> {
    let program = source.assemble();
    let mut tracer = Tracer::new(&program, 1);
    tracer.use_features(features);
    for (secret, len) in [(Secret::Aes256, 32), (Secret::Hmac, 100)] {
        let bytes = bytes(4, len);
        let wrapped = match trace(&mut tracer, IMPORT, &[algorithm(secret)], &bytes) {
            Ok(wrapped) => wrapped.unwrap(),
            Err(finding) => return Some(finding),
        };
        for Case { operation, input, .. } in (SecretKey { secret, bytes, wrapped: vec![] }).cases()
        {
            if let Err(finding) = trace(&mut tracer, operation, &wrapped, &input) {
                return Some(finding);
            }
        }
    }
    None
}

/// Each bug edits the first line that starts so, in one form of a routine.
macro_rules! bugs {
    ($($name:ident: $violation:ident in $routine:ident for $form:ident, $start:literal => $text:literal;)*) => {$(
        #[test]
        fn $name() {
            let label = concat!(stringify!($routine), "_", stringify!($form));
            let found = finding(source().replace(label, $start, $text), Features::$form).unwrap();
            let expected: (Violation, _) = ($violation, Some($routine));
            assert_eq!((found.violation, found.routine), expected, "{found}");
        }
    )*};
}

bugs! {
    imported_key_copied: UnsealedStore in Load for Baseline,
        "" => "&; movzx eax, word ptr [rbp + load_bytes]; vmovdqu xmm0, [rbp + rax]; store xmm0";
    round_key_spilled: UnsealedStore in Counter for Baseline, "vextracti128" => "&; store xmm6";
    round_key_in_the_place_of_the_result: NotTheAnswer in Counter for Baseline,
        "vmovdqu [rdi" => "vmovdqu [rdi], xmm6";
    keystream_of_too_few_rounds: NotTheAnswer in Counter for Vaes, "vaesenc ymm" => "";
    keystream_spilled: UnsealedStore in Counter for Avx512,
        "vmovdqu64 [rdi" => "&; vmovdqu64 [rbp + scratch], zmm6";
    hash_key_spilled: UnsealedStore in Ghash for Baseline, "vpclmulqdq" => "&; store xmm1";
    hash_key_doubled_by_a_branch: SecretBranch in Ghash for Vaes,
        "vpcmpgtq" => "&; vptest xmm2, xmm2; jz 1f; 1:";
    power_of_the_hash_key_spilled: UnsealedStore in Ghash for Avx512,
        "vpclmulqdq zmm" => "&; vmovdqu64 [rbp + scratch], zmm5";
    interleaved_power_spilled: UnsealedStore in CounterGhash for Avx512,
        "vinserti32x4" => "&; vmovdqu64 [rbp + scratch], zmm23";
    round_key_in_the_place_of_the_ciphertext: NotTheAnswer in CounterGhash for Avx512,
        "vmovdqu64 [rdi" => "vmovdqu64 [rdi], zmm6";
    chaining_value_spilled: UnsealedStore in Chain for Baseline, "add rsi, 16" => "&; store xmm0";
    state_of_an_inner_round_stored: NotTheAnswer in Encipher for Baseline,
        "vmovdqu [rdi" => "vaesdeclast xmm1, xmm1, xmm6; vmovdqu [rdi], xmm1";
    inverse_round_key_spilled: UnsealedStore in Decipher for Baseline, "vaesdec " => "&; store xmm6";
    inverse_round_left_out: NotTheAnswer in Decipher for Baseline, "vaesdec " => "";
    subkey_doubled_by_a_branch: SecretBranch in Double for Baseline,
        "vpcmpgtq" => "&; vptest xmm1, xmm1; jz 1f; 1:";
    tags_compared_by_a_branch: SecretBranch in Xor for Baseline,
        "vpxor xmm0, xmm0, xmm1" => "&; vptest xmm0, xmm0; jz 1f; 1:";
    wrapping_register_spilled: UnsealedStore in WrapPass for Baseline,
        "xor rbx, rax" => "&; mov [rbp + scratch], rbx";
    unwrapping_looks_up_a_table: SecretAddress in UnwrapPass for Baseline,
        "xor rbx, rax" => "&; movzx eax, bl; mov al, [rbp + rax]";
    keyed_state_spilled: UnsealedStore in Compress256 for Baseline,
        "movq rax, mm0" => "mov [rbp + scratch], r8; &";
    keyed_state_spilled_from_the_extensions: UnsealedStore in Compress256 for Sha,
        "sha256rnds2" => "&; store xmm7";
}

#[test]
fn the_code_without_a_bug_passes() {
    assert!(finding(source(), Features::Baseline).is_none());
}

/// A key of zeros is still there after it was wiped.
#[test]
fn imported_secret_left_behind() {
    let mut tracer = Tracer::new(tinkey_leakcheck::Program::linked(), 1);
    tracer.damage_master_key();
    let found = trace(&mut tracer, IMPORT, &[algorithm(Secret::Hmac)], &[0; 1024]).unwrap_err();
    assert_eq!(found.violation, ImportNotWiped);
}
