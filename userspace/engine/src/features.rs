//! Which CPU features this process has, and may use.

use std::arch::is_x86_feature_detected;
use std::{env, fmt};
use tinkey_registers::Features;

/// The environment variable that names the largest set of [`Features`] that the engine may use.
const SETTING: &str = "TINKEY_CPU";

/// The first feature that the assembly needs and this CPU lacks.
pub fn missing_cpu_feature() -> Option<&'static str> {
    let features = [
        ("AES-NI", is_x86_feature_detected!("aes")),
        ("PCLMULQDQ", is_x86_feature_detected!("pclmulqdq")),
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("BMI2", is_x86_feature_detected!("bmi2")),
        ("ADX", is_x86_feature_detected!("adx")),
    ];
    features.into_iter().find(|(_, present)| !present).map(|(name, _)| name)
}

/// Whether this CPU has 256-bit AES instructions.
pub fn has_vaes() -> bool {
    is_x86_feature_detected!("vaes")
}

/// The largest set of features that this CPU has, given that it has no [`missing_cpu_feature`].
///
/// The standard library reports a feature only if the kernel has enabled its registers.
pub fn features() -> Features {
    let is_present = |features: &Features| match features {
        Features::Baseline => true,
        Features::Sha => is_x86_feature_detected!("sha"),
        Features::Vaes => has_vaes() && is_x86_feature_detected!("vpclmulqdq"),
        Features::Avx512 => {
            is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512vl")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512ifma")
        }
    };
    Features::ALL.into_iter().take_while(is_present).last().unwrap_or(Features::Baseline)
}

/// `TINKEY_CPU` names no set of features.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownFeatures(String);

impl fmt::Display for UnknownFeatures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names =
            tinkey_core::List { items: Features::ALL.map(Features::name), conjunction: "or" };
        write!(f, "{SETTING} is {:?}, and must be {names}", self.0)
    }
}

impl std::error::Error for UnknownFeatures {}

/// This CPU's [`features`], but no more than `TINKEY_CPU` allows if it is set and not empty.
pub fn allowed_features() -> Result<Features, UnknownFeatures> {
    let Some(name) = env::var_os(SETTING).filter(|name| !name.is_empty()) else {
        return Ok(features());
    };
    let limit = Features::ALL.into_iter().find(|features| name == features.name());
    Ok(features().min(limit.ok_or_else(|| UnknownFeatures(name.to_string_lossy().into()))?))
}
