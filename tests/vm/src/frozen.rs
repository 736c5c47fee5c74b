//! A guest at a standstill: its registers and its RAM.

use crate::{wait_for, Guest};
use serde_json::json;
use std::ops::Range;

impl Guest {
    /// Stops every CPU.
    pub fn freeze(&self) -> Frozen<'_> {
        let resume = self.qmp("query-status", json!({}))["running"] == true;
        if resume {
            self.qmp("stop", json!({}));
        }
        let text = self.monitor("info registers -a");
        let cpus = text.split("CPU#").skip(1).map(|text| Cpu(text.into())).collect();
        Frozen { guest: self, cpus, resume }
    }

    /// Stops every CPU at a random instant at which one of them meets `condition`.
    #[track_caller]
    pub fn freeze_when(&self, condition: impl Fn(&Cpu) -> bool) -> Frozen<'_> {
        wait_for("a CPU to get there", || {
            Some(self.freeze()).filter(|frozen| frozen.cpus.iter().any(&condition))
        })
    }

    /// The addresses in `tinkey_slice` at which registers may hold secrets.
    pub fn slice(&self) -> Range<u64> {
        let (start, offsets) = (self.symbol("tinkey_slice"), self.symbol("tinkey_slice_offsets"));
        let offsets = self.freeze().read(offsets, 12);
        let address = |i: usize| start + u64::from(u32::from_le_bytes(offsets.as_chunks().0[i]));
        address(0)..address(2)
    }

    /// Stops every CPU while one is within [`Guest::slice`]. In a loop, [`Guest::freeze_when`] is faster.
    pub fn freeze_in_slice(&self) -> Frozen<'_> {
        let slice = self.slice();
        self.freeze_when(|cpu| cpu.is_at_work_in(&slice))
    }
}

/// A stopped guest. It runs on when this is dropped.
pub struct Frozen<'a> {
    guest: &'a Guest,
    resume: bool,
    /// The registers of each CPU.
    pub cpus: Vec<Cpu>,
}

impl Frozen<'_> {
    /// A CPU that is within [`Guest::slice`].
    pub fn cpu_in(&self, slice: &Range<u64>) -> Option<&Cpu> {
        self.cpus.iter().find(|cpu| cpu.is_at_work_in(slice))
    }

    /// All of RAM, as a cold-boot attack would get it at best.
    pub fn dump(&self) -> Vec<u8> {
        let size = self.guest.qmp("query-memory-size-summary", json!({}))["base-memory"].as_u64();
        assert!(size.unwrap() < 3 << 30, "RAM of this size is not in one piece");
        self.save("pmemsave", 0, size.unwrap())
    }

    /// Memory at a virtual address of the kernel.
    pub fn read(&self, address: u64, size: u64) -> Vec<u8> {
        self.save("memsave", address, size)
    }

    fn save(&self, command: &str, address: u64, size: u64) -> Vec<u8> {
        let path = self.guest.private("dump");
        self.guest.qmp(command, json!({"val": address as i64, "size": size, "filename": path}));
        let bytes = std::fs::read(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        assert_eq!(bytes.len() as u64, size);
        bytes
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        if self.resume && !std::thread::panicking() {
            self.guest.qmp("cont", json!({}));
        }
    }
}

/// The registers of one CPU.
#[derive(Clone, Debug)]
pub struct Cpu(String);

impl Cpu {
    /// A register by QEMU's name for it, such as `RAX`, `R8`, `CR0` or `DR7`.
    pub fn register(&self, name: &str) -> u64 {
        self.words(&format!("{name:3}=")).next().unwrap()
    }

    /// The instruction pointer. A CPU outside 64-bit mode has only `EIP`.
    pub fn rip(&self) -> u64 {
        self.register(if self.0.contains("RIP=") { "RIP" } else { "EIP" })
    }

    /// Whether it is within [`Guest::slice`].
    pub fn is_at_work_in(&self, slice: &Range<u64>) -> bool {
        slice.contains(&self.rip())
    }

    /// DR0 to DR3.
    pub fn debug_registers(&self) -> [u64; 4] {
        ["DR0", "DR1", "DR2", "DR3"].map(|name| self.register(name))
    }

    /// An XMM register, as it would be stored.
    pub fn xmm(&self, number: usize) -> [u8; 16] {
        let words: Vec<_> = self.words(&format!("MM{number:02}=")).collect();
        let &[high, low] = words.last_chunk().unwrap();
        (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
    }

    fn words(&self, label: &str) -> impl Iterator<Item = u64> + '_ {
        let (_, rest) = self.0.split_once(label).unwrap_or_else(|| panic!("no {label} {self:?}"));
        rest.split_whitespace().map_while(|word| u64::from_str_radix(word, 16).ok())
    }
}
