// SPDX-License-Identifier: MIT OR GPL-2.0

//! Keeps NMIs from leaving secrets in RAM.
//!
//! A non-maskable interrupt (NMI) arrives even while interrupts are off, and pushes the general
//! registers on a stack. If they may be secret, the handler here *scrubs* the NMI: it zeroes the
//! saved registers and the vector registers, and sends the interrupted routine to its abort stub.
//! The work that was thus *abandoned* is done again later.

use crate::cpu::{Cpu, Variable};
use crate::frame::{Delivery, Frame, KERNEL_CS};
use crate::guard::PreemptionOff;
use crate::hook::{self, Attached};
use crate::{arena, assembly, shims};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use kernel::bindings::pt_regs;
use kernel::prelude::*;
use kernel::time::{delay::udelay, Delta};

const NO_CPU: u32 = u32::MAX;
const REHEARSAL_MICROSECONDS: usize = 1_000_000;

static ABANDONED: AtomicU64 = AtomicU64::new(0);
static UNKNOWN_FRAME: AtomicBool = AtomicBool::new(false);
/// The CPU that waits for an NMI from itself.
static REHEARSING: AtomicU32 = AtomicU32::new(NO_CPU);

/// How many times an NMI has made a routine abandon its work.
pub(crate) fn abandoned_slices() -> u64 {
    ABANDONED.load(Relaxed)
}

/// Whether NMIs can be scrubbed. Once one has come with a frame of unknown layout, this stays
/// false.
pub(crate) fn can_scrub() -> bool {
    !UNKNOWN_FRAME.load(Relaxed)
}

/// The abort stub of the kernel code that runs at `ip` with `sp`, if its registers may be secret.
pub(crate) fn abort_stub(ip: usize, sp: usize) -> Option<usize> {
    assembly::abort_stub(ip).or_else(|| arena::abort_stub(sp))
}

/// Proof that the handler is in place, and that it has recognised a real NMI's frame.
pub(crate) struct Scrubber {
    _hook: Attached,
}

impl Scrubber {
    pub(crate) fn install() -> Result<Self> {
        let scrubber = Self { _hook: hook::NMIS.attach()? };
        rehearse(&scrubber)?;
        Ok(scrubber)
    }
}

/// Takes a real NMI before there is any secret, to see that its frame has the expected layout.
fn rehearse(_: &Scrubber) -> Result {
    let preemption = PreemptionOff::new();
    let cpu = Cpu::current().number();
    REHEARSING.store(cpu, SeqCst);
    // SAFETY: This CPU is online. The handler is in place, and `REHEARSING` makes it claim the NMI.
    unsafe { shims::tinkey_nmi_send(cpu) };
    let arrived = (0..REHEARSAL_MICROSECONDS).any(|_| {
        udelay(Delta::from_micros(1));
        REHEARSING.load(SeqCst) == NO_CPU
    });
    drop(preemption);
    if !arrived || !can_scrub() {
        pr_err!("cannot scrub NMIs: {}\n", if arrived { "unknown frame" } else { "none arrives" });
        return Err(ENODEV);
    }
    Ok(())
}

/// Handles an NMI, and returns whether it claims it. The kernel's handlers run afterwards in any case.
///
/// It claims the rehearsal's, and one that comes back to back with an NMI that it sent to a stub. One
/// NMI can deal with two causes, so that the second finds nothing left to do. The kernel forgives that
/// if both interrupted the same instruction, but the jump to the stub hides it.
///
/// # Safety
///
/// `regs` is the frame of the NMI that this CPU is handling.
#[no_mangle]
unsafe extern "C" fn tinkey_on_nmi(regs: *mut pt_regs) -> bool {
    let last = Cpu::current().variable(Variable::LastStub);
    let resumed_at = last.swap(0, Relaxed);
    // A process can put any address in its `rip` and `rsp`, so only kernel code is looked at.
    // SAFETY: The frame is live, and every member of the union is an integer.
    if unsafe { (*regs).__bindgen_anon_1.cs } != KERNEL_CS {
        return false;
    }
    let cpu = Cpu::current().number();
    let ours = REHEARSING.load(SeqCst) == cpu;
    // SAFETY: The frame is live.
    let (ip, sp) = unsafe { ((*regs).ip, (*regs).sp) };
    let is_second = resumed_at == ip as u64;
    let abort_stub = abort_stub(ip, sp);
    if !ours && abort_stub.is_none() {
        return is_second;
    }
    let delivery = if shims::tinkey_fred_enabled() { Delivery::Fred } else { Delivery::Idt };
    // SAFETY: The frame is on this CPU's stack, and ours until the handler returns.
    match (unsafe { Frame::recognise(regs, delivery) }, abort_stub) {
        // Zeroing without a sure way to redirect would let the routine run on with zeros.
        (None, _) => UNKNOWN_FRAME.store(true, Relaxed),
        (Some(frame), Some(stub)) => {
            // SAFETY: The stub was looked up from this frame's `ip` and `sp`.
            unsafe { frame.abandon(stub) };
            // SAFETY: The interrupted code has just been sent to its stub.
            unsafe { arena::wipe_interrupted(sp) };
            if assembly::load_abort_stub(ip).is_none() {
                // SAFETY: The other routines run in a section, and their stubs need no register.
                unsafe { assembly::clear_vectors() };
            }
            // A second NMI before the stub has begun abandons nothing new.
            if ip != stub {
                ABANDONED.fetch_add(1, Relaxed);
                last.store(stub as u64, Relaxed);
            }
        }
        (Some(_), None) => {}
    }
    if ours {
        REHEARSING.store(NO_CPU, SeqCst);
    }
    ours || is_second
}

#[kunit_tests(tinkey_nmi)]
mod tests {
    use super::*;
    use kernel::bindings::__USER_CS;

    #[test]
    fn a_process_that_points_its_rip_at_the_assembly_changes_nothing() {
        let mut regs = pt_regs { ip: assembly::secret_address(), ax: 7, ..Default::default() };
        regs.__bindgen_anon_1.cs = __USER_CS as u16;
        let preemption = PreemptionOff::new();
        // SAFETY: The handler looks no further than `regs` in a frame from user mode.
        let claimed = unsafe { tinkey_on_nmi(&raw mut regs) };
        drop(preemption);
        assert!(assembly::abort_stub(regs.ip).is_some());
        assert!(!claimed && can_scrub() && regs.ax == 7);
    }
}
