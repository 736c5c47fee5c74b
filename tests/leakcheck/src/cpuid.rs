//! Sets of CPUID features. The emulator runs any code on any host, so only such a set can show
//! that a routine uses an instruction which the CPUs that it is chosen for may lack.

use iced_x86::CpuidFeature::{self, *};
use tinkey_registers::Features;

/// What every x86-64 CPU has. `endbr64`, of `CET_IBT`, does nothing on a CPU without that. RDRAND has a
/// stricter rule of its own: only the routine that seeds a master key may use it.
const UNIVERSAL: [CpuidFeature; 13] = [
    INTEL8086,
    INTEL186,
    INTEL286,
    INTEL386,
    INTEL486,
    X64,
    CMOV,
    MULTIBYTENOP,
    MMX,
    SSE,
    SSE2,
    CET_IBT,
    RDRAND,
];

/// Makes the table of optional features from pairs of iced-x86's name and Rust's.
macro_rules! optional {
    ($($feature:ident: $name:tt),* $(,)?) => {
        [$(($feature, || is_x86_feature_detected!($name))),*]
    };
}

/// A feature, and a test of whether this CPU has it.
type Optional = (CpuidFeature, fn() -> bool);

/// The other features of the instructions that the emulator knows. Each has the bit of its index.
const OPTIONAL: [Optional; 16] = optional![
    AES: "aes",
    PCLMULQDQ: "pclmulqdq",
    AVX: "avx",
    AVX2: "avx2",
    BMI1: "bmi1",
    BMI2: "bmi2",
    ADX: "adx",
    SHA: "sha",
    VAES: "vaes",
    VPCLMULQDQ: "vpclmulqdq",
    AVX512F: "avx512f",
    AVX512VL: "avx512vl",
    AVX512DQ: "avx512dq",
    AVX512BW: "avx512bw",
    AVX512_IFMA: "avx512ifma",
    AVX512_VBMI: "avx512vbmi",
];
/// The bit that stands for any feature in neither table.
const UNLISTED: u32 = 1 << OPTIONAL.len();

/// The CPUID features that code needs, or may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpuid(u32);

impl Cpuid {
    /// Every feature there is.
    pub const ALL: Self = Self(u32::MAX);
    /// What tinkey demands of every CPU.
    pub const BASELINE: Self = Self(0).with(&[AES, PCLMULQDQ, AVX, AVX2, BMI1, BMI2, ADX]);

    /// What the checker lets the routines for a named set of features use.
    pub const fn of(features: Features) -> Self {
        match features {
            Features::Baseline => Self::BASELINE,
            Features::Sha => Self::BASELINE.with(&[SHA]),
            Features::Vaes => Self::of(Features::Sha).with(&[VAES, VPCLMULQDQ]),
            Features::Avx512 => {
                Self::of(Features::Vaes).with(&[AVX512F, AVX512VL, AVX512DQ, AVX512BW, AVX512_IFMA])
            }
        }
    }

    /// These features and `more`.
    pub const fn with(self, more: &[CpuidFeature]) -> Self {
        match more {
            [] => self,
            [first, rest @ ..] => Self(self.0 | bit(*first)).with(rest),
        }
    }

    /// The features of the CPU that runs this process.
    pub fn of_this_cpu() -> Self {
        let present = OPTIONAL.iter().filter(|(_, is_present)| is_present());
        present.fold(Self(0), |all, &(feature, _)| all.with(&[feature]))
    }

    /// Whether each of `others` is among these.
    #[inline]
    pub fn contains(self, others: Self) -> bool {
        others.0 & !self.0 == 0
    }

    pub(crate) fn needed_by(iced: &iced_x86::Instruction) -> Self {
        Self(0).with(iced.cpuid_features())
    }
}

/// This has loops in place of iterators, so that a set can be a constant.
const fn bit(feature: CpuidFeature) -> u32 {
    let mut index = 0;
    while index < OPTIONAL.len() {
        if OPTIONAL[index].0 as usize == feature as usize {
            return 1 << index;
        }
        index += 1;
    }
    index = 0;
    while index < UNIVERSAL.len() {
        if UNIVERSAL[index] as usize == feature as usize {
            return 0;
        }
        index += 1;
    }
    UNLISTED
}
