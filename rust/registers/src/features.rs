//! The sets of CPU features that routines are generated for.

/// A named set of CPU features. Each set includes all those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Features {
    /// AES-NI, PCLMULQDQ, AVX2, BMI2 and ADX, without which tinkey does not run.
    Baseline,
    /// Also VAES, which runs AES on both halves of a 256-bit register.
    Vaes,
    /// Also AVX-512 F, VL, DQ, BW and IFMA, with their registers enabled by the kernel.
    Avx512,
}

impl Features {
    /// Every set, from the smallest.
    pub const ALL: [Self; 3] = [Self::Baseline, Self::Vaes, Self::Avx512];

    /// The set that the ioctl ABI calls by this number, if there is one.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|&features| features as u32 == number)
    }

    /// The set's name in settings and reports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Vaes => "vaes",
            Self::Avx512 => "avx512",
        }
    }
}
