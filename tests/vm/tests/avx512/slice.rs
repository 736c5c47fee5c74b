//! Stops CPU 0 at chosen points of `tinkey_slice`, and checks its registers there.
//!
//! Only the function's entry and exit are known by address. All else is told by its instructions.

use crate::debugger::{Debugger, Vectors};
use crate::machine::Machine;
use std::mem::offset_of;
use tinkey_registers::workspace::{Control, Workspace};
use tinkey_vm::Request;

/// So many instants are looked at to tell whether a request uses IFMA. If one instruction in 25 is
/// IFMA's, all of them miss it less than once in 100,000 tries.
const SAMPLES: usize = 300;

/// All general registers but the stack pointer.
const GENERAL: [&str; 15] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15",
];

/// Where `struct pt_regs` has the address of the instruction that was interrupted.
const SAVED_RIP: u64 = 16 * 8;

/// The instants at which a stop may fall.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Anywhere,
    /// At one of IFMA's multiplications.
    Product,
}

/// `tinkey_slice` in the module that is loaded.
pub struct Slice<'a> {
    machine: &'a Machine,
    debugger: &'a Debugger,
    /// Where it has saved the caller's registers.
    begin: u64,
    /// Where it starts to clear the registers.
    exit: u64,
    /// Where it has cleared them.
    end: u64,
    /// The kernel's C function for NMIs. Bochs misses a breakpoint on the entry point before it.
    nmi: u64,
}

impl<'a> Slice<'a> {
    /// Looks up the addresses, and aims the hazards module at the function.
    pub fn find(machine: &'a Machine) -> Self {
        let (debugger, start) = (&machine.debugger, machine.module_symbol("tinkey_slice"));
        let offsets = debugger.read(machine.module_symbol("tinkey_slice_offsets"), 12);
        let [begin, exit, end] =
            [0, 1, 2].map(|i| start + u64::from(u32::from_le_bytes(offsets.as_chunks().0[i])));
        machine.set_hazard("slice", start);
        Self { machine, debugger, begin, exit, end, nmi: machine.kernel_symbol("exc_nmi") }
    }

    /// Runs to a random instant of a slice.
    pub fn stop(&self, place: Place) {
        self.machine.run_until("a slice", || self.is_at(place, self.debugger.register("rip")));
    }

    /// Whether a request spends some of its time on IFMA. Its results must be right either way.
    pub fn uses_ifma(&self, request: &Request) -> bool {
        let mut is_seen = false;
        self.machine.repeat(request, || {
            is_seen = (0..SAMPLES).any(|_| {
                self.stop(Place::Anywhere);
                self.is_at(Place::Product, self.debugger.register("rip")).is_some()
            });
        });
        println!("{request} {} IFMA", if is_seen { "uses" } else { "does not use" });
        is_seen
    }

    /// Runs until an NMI has struck a slice, and the module's handler has sent that to its exit.
    /// Returns what the vector registers held when it struck. The handler must have cleared them.
    pub fn stop_after_an_nmi(&self, place: Place) -> Vectors {
        self.machine.run_until("an NMI in a slice", || {
            self.debugger.run_to(self.nmi);
            self.is_at(place, self.debugger.word(self.debugger.register("rdi") + SAVED_RIP))
        });
        let struck = self.debugger.vectors();
        self.debugger.run_to(self.exit);
        // A slice that had run on to its exit would have its workspace's address in `rbp`.
        for name in GENERAL {
            assert_eq!(self.debugger.register(name), 0, "{name} after an NMI");
        }
        assert_eq!(self.debugger.vectors(), Vectors::default(), "the NMI's handler left these");
        struck
    }

    /// The workspace of the slice that is stopped. Its address is on top of the stack throughout.
    pub fn workspace(&self, size: usize) -> Vec<u8> {
        let address = self.debugger.word(self.debugger.register("rsp"));
        self.debugger.read(address, size)
    }

    /// Follows the slice that is stopped to its end, where no vector or mask register may hold
    /// anything. Returns what they held at its exit.
    pub fn check_the_exit(&self) -> Vectors {
        if self.debugger.register("rip") != self.exit {
            self.debugger.run_to(self.exit);
        }
        let before = self.debugger.vectors();
        self.debugger.run_to(self.end);
        assert_eq!(self.debugger.vectors(), Vectors::default(), "the exit left these");
        before
    }

    /// Follows a slice up to its first read of the master key, by which time it must have cleared
    /// what the hazards module's `litter` put into ZMM16-31 and the masks.
    pub fn check_the_entry(&self) {
        let high = || {
            let Vectors { zmm, masks } = self.debugger.vectors();
            [zmm[16..].as_flattened(), &masks].concat()
        };
        // The timer that checks the master key runs its slices on the baseline path, which never touches
        // those registers.
        let flag = (Workspace::CONTROL + offset_of!(Control, uses_avx512)) as u64;
        self.machine.run_until("a slice with AVX-512", || {
            self.debugger.run_to(self.begin);
            (self.debugger.read(self.debugger.register("rdi") + flag, 4) != [0; 4]).then_some(())
        });
        assert!(high().iter().all(|&word| word == u64::MAX), "control: no litter: {:x?}", high());
        while !reads_a_debug_register(&self.debugger.read(self.debugger.register("rip"), 3)) {
            assert!(self.debugger.register("rip") != self.exit, "the slice read no master key");
            self.debugger.run_for(1);
        }
        assert!(high().iter().all(|&word| word == 0), "the entry left {:x?}", high());
    }

    fn is_at(&self, place: Place, address: u64) -> Option<()> {
        let is_there = (self.begin..self.exit).contains(&address)
            && (place == Place::Anywhere || is_ifma(&self.debugger.read(address, 5)));
        is_there.then_some(())
    }
}

/// EVEX, the opcode map 0F38, and the opcode of `vpmadd52luq` or `vpmadd52huq`.
fn is_ifma(code: &[u8]) -> bool {
    matches!(code, [0x62, map, _, _, 0xb4 | 0xb5, ..] if map & 7 == 2)
}

/// `mov` from a debug register, with or without a REX prefix.
fn reads_a_debug_register(code: &[u8]) -> bool {
    matches!(code, [0x0f, 0x21, ..] | [0x40..=0x4f, 0x0f, 0x21, ..])
}
