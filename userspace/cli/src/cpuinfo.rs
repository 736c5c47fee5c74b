//! What the kernel says of the CPU and of itself.

use std::fs;

/// The first CPU's entry in `/proc/cpuinfo`, and the kernel's release.
pub struct CpuInfo {
    entry: String,
    online: usize,
    release: String,
}

impl CpuInfo {
    /// Whatever cannot be read is empty.
    pub fn read() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        Self::new(&read("/proc/cpuinfo"), &read("/proc/sys/kernel/osrelease"))
    }

    pub fn new(cpuinfo: &str, release: &str) -> Self {
        let entry = cpuinfo.split("\n\n").next().unwrap_or_default();
        let online = cpuinfo.lines().filter(|line| line.starts_with("processor")).count();
        Self { entry: entry.into(), online, release: release.trim().into() }
    }

    /// How many CPUs are online.
    pub fn online(&self) -> usize {
        self.online
    }

    pub fn release(&self) -> &str {
        &self.release
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        let mut fields = self.entry.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    }

    /// A field that is a number, in decimal or after `0x`.
    pub fn number(&self, name: &str) -> Option<u32> {
        let text = self.field(name)?;
        text.strip_prefix("0x").map_or(text.parse(), |hex| u32::from_str_radix(hex, 16)).ok()
    }

    pub fn has_flag(&self, flag: &str) -> Option<bool> {
        Some(self.field("flags")?.split(' ').any(|present| present == flag))
    }

    /// The first two numbers of the kernel's release.
    pub fn kernel_series(&self) -> Option<(u32, u32)> {
        let mut numbers = self.release.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
    }
}
