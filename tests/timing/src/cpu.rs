//! What the run's results hold for: this CPU, and those of its paths that can run.

use std::arch::x86_64::__cpuid_count;
use tinkey_engine::{allowed_features, features, missing_cpu_feature, Features};

/// The CPU's name, and whether it says that MXCSR does not affect its timing.
pub fn describe() -> String {
    let info = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name| {
        let mut fields = info.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map_or("unknown", |(_, value)| value.trim())
    };
    let has_leaf = __cpuid_count(0, 0).eax >= 7 && __cpuid_count(7, 0).eax >= 2;
    let mcdt_no =
        if has_leaf && __cpuid_count(7, 2).edx & 1 << 5 != 0 { "with" } else { "without" };
    let [name, family, model] = ["model name", "cpu family", "model"].map(field);
    format!("{name}, family {family}, model {model}, {mcdt_no} MCDT_NO")
}

/// The paths to measure. Says which others are skipped, and why.
pub fn paths() -> Result<Vec<Features>, String> {
    if let Some(feature) = missing_cpu_feature() {
        return Err(format!("this CPU lacks {feature}, which every path needs"));
    }
    let allowed = allowed_features().map_err(|error| error.to_string())?;
    let (paths, skipped) =
        Features::ALL.into_iter().partition::<Vec<_>, _>(|&path| path <= allowed);
    if skipped.is_empty() {
        println!("No CPU path is skipped.");
    }
    for path in skipped {
        let why = if path > features() {
            "this CPU lacks its features"
        } else {
            "TINKEY_CPU rules it out"
        };
        println!("SKIPPED the path {}: {why}.", path.name());
    }
    Ok(paths)
}
