//! Whether this machine is open to the CPU flaws that let other code read the registers.
//!
//! A flaw counts as mitigated only on the kernel's exact word. Any other wording is vulnerable or
//! unknown.

use crate::cpuinfo::CpuInfo;
use serde_json::{json, Value};
use std::fmt;
use std::fs;
use std::path::Path;

const SYSFS: &str = "/sys/devices/system/cpu/vulnerabilities";

/// The name and the file of each flaw that the kernel reports, and the reports that leave no gap.
const REPORTED: [(&str, &str, &[&str]); 4] = [
    (
        "gds",
        "gather_data_sampling",
        &[
            "Mitigation: Microcode",
            "Mitigation: Microcode (locked)",
            "Mitigation: AVX disabled, no microcode",
        ],
    ),
    ("rfds", "reg_file_data_sampling", &["Mitigation: Clear Register File"]),
    (
        "mds",
        "mds",
        &[
            "Mitigation: Clear CPU buffers; SMT disabled",
            "Mitigation: Clear CPU buffers; SMT mitigated",
        ],
    ),
    ("tsa", "tsa", &["Mitigation: Clear CPU buffers"]),
];

/// How a report ends if it leaves the flaw open to a core's other thread, to guests, or to processes.
const GAPS: [&str; 3] = ["; SMT vulnerable", ": user/kernel boundary", ": VM"];

/// The model, the stepping and the first microcode without Zenbleed, as in the kernel's `amd.c`.
const ZENBLEED_FIXED: [(u32, u32, u32); 5] = [
    (0x31, 0, 0x0830_107b),
    (0x60, 1, 0x0860_010c),
    (0x68, 1, 0x0860_8107),
    (0x71, 0, 0x0870_1033),
    (0xa0, 0, 0x08a0_0009),
];

/// From this series on, Linux switches the faulty optimisation off if the microcode is older. It
/// does so whatever its command line says.
const ZENBLEED_WORKAROUND: (u32, u32) = (6, 5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    NotAffected,
    Mitigated,
    Vulnerable,
    Unknown,
}

impl Exposure {
    fn name(self) -> &'static str {
        match self {
            Self::NotAffected => "not_affected",
            Self::Mitigated => "mitigated",
            Self::Vulnerable => "vulnerable",
            Self::Unknown => "unknown",
        }
    }
}

pub struct Flaw {
    pub name: &'static str,
    pub exposure: Exposure,
    /// The kernel's report, or what stands in for one.
    detail: String,
}

impl Flaw {
    /// What to tell someone who is about to put a master key into these CPUs.
    pub fn warning(&self) -> Option<String> {
        let Self { name, detail, .. } = self;
        let (is, fix) = match self.exposure {
            Exposure::NotAffected | Exposure::Mitigated => return None,
            Exposure::Vulnerable if detail.starts_with("Mitigation") && detail.contains("SMT") => {
                ("is", ": turn SMT off")
            }
            Exposure::Vulnerable => ("is", ": update the microcode, and turn all mitigations on"),
            Exposure::Unknown => ("may be", ""),
        };
        Some(format!(
            "warning: this CPU {is} open to {name}, a flaw that leaks registers ({detail}){fix}"
        ))
    }
}

/// Prints the exposure, and what it rests on.
impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exposure {
            Exposure::NotAffected => f.write_str("not affected"),
            Exposure::Mitigated => write!(f, "mitigated ({})", self.detail),
            Exposure::Vulnerable => write!(f, "VULNERABLE ({})", self.detail),
            Exposure::Unknown => write!(f, "unknown ({})", self.detail),
        }
    }
}

pub fn flaws() -> Vec<Flaw> {
    flaws_of(Path::new(SYSFS), &CpuInfo::read())
}

pub fn json(flaws: &[Flaw]) -> Value {
    let entry = |flaw: &Flaw| json!({"exposure": flaw.exposure.name(), "detail": flaw.detail});
    flaws.iter().map(|flaw| (flaw.name, entry(flaw))).collect()
}

fn flaws_of(sysfs: &Path, cpu: &CpuInfo) -> Vec<Flaw> {
    let reported = REPORTED.map(|(name, file, complete)| {
        let (exposure, detail) = match fs::read_to_string(sysfs.join(file)) {
            Ok(report) => (judge(report.trim(), complete), report.trim().into()),
            Err(_) => (Exposure::Unknown, "the kernel does not report it".into()),
        };
        Flaw { name, exposure, detail }
    });
    let (exposure, detail) =
        zenbleed(cpu).unwrap_or((Exposure::Unknown, "the kernel does not name the CPU"));
    reported
        .into_iter()
        .chain([Flaw { name: "zenbleed", exposure, detail: detail.into() }])
        .collect()
}

fn judge(report: &str, complete: &[&str]) -> Exposure {
    if report == "Not affected" {
        Exposure::NotAffected
    } else if complete.contains(&report) {
        Exposure::Mitigated
    } else if report.starts_with("Vulnerable") || GAPS.iter().any(|gap| report.ends_with(gap)) {
        Exposure::Vulnerable
    } else {
        Exposure::Unknown
    }
}

/// The kernel has no file for Zenbleed, so this follows its `zen2_zenbleed_check`.
fn zenbleed(cpu: &CpuInfo) -> Option<(Exposure, &'static str)> {
    let model = cpu.number("model")?;
    let is_zen2 = (cpu.field("vendor_id")?, cpu.number("cpu family")?) == ("AuthenticAMD", 0x17)
        && matches!(model, 0x30..=0x4f | 0x60..=0x7f | 0x90..=0x91 | 0xa0..=0xaf);
    let is_fixed = |&(of, stepping, first): &(u32, u32, u32)| {
        (of, Some(stepping)) == (model, cpu.number("stepping"))
            && cpu.number("microcode") >= Some(first)
    };
    Some(if !is_zen2 {
        (Exposure::NotAffected, "the CPU is no Zen 2")
    } else if cpu.has_flag("hypervisor")? {
        (Exposure::Unknown, "only the hypervisor can mitigate it")
    } else if !cpu.has_flag("avx")? {
        (Exposure::Mitigated, "AVX is off")
    } else if ZENBLEED_FIXED.iter().any(is_fixed) {
        (Exposure::Mitigated, "by the microcode")
    } else if cpu.kernel_series() >= Some(ZENBLEED_WORKAROUND) {
        (Exposure::Mitigated, "by the kernel's workaround")
    } else {
        (Exposure::Unknown, "the microcode has no fix, and the kernel may have no workaround")
    })
}

#[cfg(test)]
mod tests {
    use super::Exposure::*;
    use super::*;

    /// The flaw, if the kernel's `file` holds `report`, and it has no other file.
    fn reported(file: &str, report: &str) -> Flaw {
        let sysfs = tempfile::tempdir().unwrap();
        fs::write(sysfs.path().join(file), format!("{report}\n")).unwrap();
        let index = REPORTED.iter().position(|known| known.1 == file).unwrap();
        flaws_of(sysfs.path(), &CpuInfo::new("", "")).remove(index)
    }

    #[track_caller]
    fn assert_exposures(file: &str, reports: &[(&str, Exposure)]) {
        let others = [
            ("Not affected", NotAffected),
            ("", Unknown),
            ("Mitigation: Of a later kernel", Unknown),
            ("Not affected; but", Unknown),
        ];
        for &(report, exposure) in reports.iter().chain(&others) {
            let flaw = reported(file, report);
            assert_eq!((flaw.exposure, &*flaw.detail), (exposure, report));
            assert_eq!(
                flaw.warning().is_some(),
                matches!(exposure, Vulnerable | Unknown),
                "{report}"
            );
        }
    }

    /// These are all that Linux 7.3's `arch/x86/kernel/cpu/bugs.c` can print.
    #[test]
    fn every_wording_of_the_kernel_is_understood() {
        assert_exposures(
            "gather_data_sampling",
            &[
                ("Vulnerable", Vulnerable),
                ("Vulnerable: No microcode", Vulnerable),
                ("Mitigation: AVX disabled, no microcode", Mitigated),
                ("Mitigation: Microcode", Mitigated),
                ("Mitigation: Microcode (locked)", Mitigated),
                ("Unknown: Dependent on hypervisor status", Unknown),
            ],
        );
        assert_exposures(
            "reg_file_data_sampling",
            &[
                ("Vulnerable", Vulnerable),
                ("Vulnerable: No microcode", Vulnerable),
                ("Mitigation: Clear Register File", Mitigated),
            ],
        );
        assert_exposures(
            "tsa",
            &[
                ("Vulnerable", Vulnerable),
                ("Vulnerable: No microcode", Vulnerable),
                ("Mitigation: Clear CPU buffers: user/kernel boundary", Vulnerable),
                ("Mitigation: Clear CPU buffers: VM", Vulnerable),
                ("Mitigation: Clear CPU buffers", Mitigated),
            ],
        );
        for (smt, if_cleared) in [
            ("Host state unknown", Unknown),
            ("vulnerable", Vulnerable),
            ("mitigated", Mitigated),
            ("disabled", Mitigated),
        ] {
            let attempted = "Vulnerable: Clear CPU buffers attempted, no microcode";
            assert_exposures(
                "mds",
                &[
                    (&format!("Vulnerable; SMT {smt}"), Vulnerable),
                    (&format!("{attempted}; SMT {smt}"), Vulnerable),
                    (&format!("Mitigation: Clear CPU buffers; SMT {smt}"), if_cleared),
                ],
            );
        }
    }

    #[test]
    fn a_warning_names_the_fix() {
        let warning = |report| reported("mds", report).warning().unwrap();
        assert!(warning("Mitigation: Clear CPU buffers; SMT vulnerable").ends_with("SMT off"));
        assert!(warning("Vulnerable; SMT vulnerable").ends_with("mitigations on"));
    }

    #[test]
    fn without_the_kernels_files_all_is_unknown() {
        let flaws = flaws_of(Path::new("/nonexistent"), &CpuInfo::new("", ""));
        assert_eq!(Vec::from_iter(flaws.iter().map(|flaw| flaw.exposure)), [Unknown; 5]);
    }

    #[test]
    fn zenbleed_depends_on_the_model_the_microcode_the_kernel_and_the_hypervisor() {
        let (amd, old, new) = ("AuthenticAMD", "6.4.0-1-amd64", "7.3.8+deb13-amd64");
        for (vendor, [family, model, stepping], microcode, flags, release, exposure) in [
            ("GenuineIntel", [0x17, 0x31, 0], "0x1", "avx", old, NotAffected),
            (amd, [0x19, 0x31, 0], "0x1", "avx", old, NotAffected),
            (amd, [0x17, 0x2f, 0], "0x1", "avx", old, NotAffected),
            (amd, [0x17, 0x50, 0], "0x1", "avx", old, NotAffected),
            (amd, [0x17, 0x31, 0], "0x830107b", "avx", old, Mitigated),
            (amd, [0x17, 0x31, 0], "0x830107a", "avx", old, Unknown),
            (amd, [0x17, 0x31, 1], "0x830107b", "avx", old, Unknown),
            (amd, [0x17, 0x60, 1], "0x860010c", "avx", old, Mitigated),
            (amd, [0x17, 0x90, 2], "0x8900201", "avx", old, Unknown),
            (amd, [0x17, 0x90, 2], "0x8900201", "avx", "6.10-rc1", Mitigated),
            (amd, [0x17, 0x31, 0], "", "avx", "", Unknown),
            (amd, [0x17, 0x31, 0], "0x830107a", "avx", new, Mitigated),
            (amd, [0x17, 0x31, 0], "0x830107a", "fpu", old, Mitigated),
            (amd, [0x17, 0x31, 0], "0x830107b", "avx hypervisor", new, Unknown),
        ] {
            let entry = format!(
                "vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\n\
                 model name\t: Some CPU\nstepping\t: {stepping}\nmicrocode\t: {microcode}\n\
                 flags\t\t: {flags}\n\nprocessor\t: 1\n"
            );
            let found = zenbleed(&CpuInfo::new(&entry, release)).unwrap().0;
            assert_eq!(found, exposure, "{entry}{release}");
        }
    }
}
