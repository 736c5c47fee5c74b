//! The sets of CPU features that routines are generated for.

/// A named set of CPU features. Each set includes all those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Features {
    /// AES-NI, PCLMULQDQ, AVX2, BMI2 and ADX, without which tinkey does not run.
    Baseline,
    /// Also the SHA extensions.
    Sha,
    /// Also VAES and VPCLMULQDQ, which work on both halves of a 256-bit register.
    Vaes,
    /// Also AVX-512 F, VL, DQ, BW and IFMA, with their registers enabled by the kernel.
    Avx512,
}

impl Features {
    /// Every set, from the smallest.
    pub const ALL: [Self; 4] = [Self::Baseline, Self::Sha, Self::Vaes, Self::Avx512];

    /// The set that the ioctl ABI calls by this number, if there is one.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|&features| features.number() == number)
    }

    /// The set's number in the ioctl ABI.
    pub const fn number(self) -> u32 {
        match self {
            Self::Baseline => 0,
            Self::Vaes => 1,
            Self::Avx512 => 2,
            Self::Sha => 3,
        }
    }

    /// The set's name in settings and reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Sha => "sha",
            Self::Vaes => "vaes",
            Self::Avx512 => "avx512",
        }
    }
}
