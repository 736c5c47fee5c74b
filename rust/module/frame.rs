// SPDX-License-Identifier: MIT OR GPL-2.0

//! Recognises and rewrites an NMI's *frame*: what the CPU and the kernel push on a stack when an
//! NMI interrupts kernel code.
//!
//! The frame holds a copy of the general registers, in a `pt_regs`. Its layout depends on how the
//! CPU delivers events: through the interrupt descriptor table (IDT), or by the newer FRED. The
//! IDT's layout is drawn in the kernel's `arch/x86/entry/entry_64.S`.

use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use kernel::bindings::{self, pt_regs};
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;

/// The flags that depend on the result of a computation: CF, PF, AF, ZF, SF and OF.
const ARITHMETIC_FLAGS: usize = 0x8d5;
pub(crate) const KERNEL_CS: u16 = bindings::__KERNEL_CS as u16;
/// The bits of FRED's saved SS that give the event's vector and type.
const FRED_EVENT: u64 = 0xff << 32 | 0xf << 48;
const FRED_EVENT_NMI: u64 = 2 << 32 | 2 << 48;
/// The bit of FRED's saved CS which says that the next instruction must be `endbr64`.
const FRED_AWAITS_ENDBRANCH: u64 = 1 << 18;

/// How the CPU delivers events.
#[derive(Clone, Copy)]
pub(crate) enum Delivery {
    Idt,
    Fred,
}

/// What `iret` pops. The fields are atomic, because a nested NMI may rewrite them between any two
/// instructions.
#[repr(C)]
#[derive(Default)]
struct Return {
    ip: AtomicUsize,
    cs: AtomicUsize,
    flags: AtomicUsize,
    sp: AtomicUsize,
    ss: AtomicUsize,
}

/// With the IDT, all that lies between `pt_regs` and the top of the NMI stack.
#[repr(C)]
#[derive(Default)]
struct IdtTop {
    /// Where the NMI returns to. A nested NMI points this at the kernel's code for a *repeat*,
    /// which refills it from `pt_regs` and handles an NMI once more.
    iret: Return,
    /// This is 1 while an NMI is being handled.
    executing: AtomicUsize,
    /// One more copy of `rdx`.
    dx: AtomicUsize,
    /// What the CPU pushed.
    original: Return,
}

/// An NMI's frame, of a layout that we know.
pub(crate) struct Frame<'a> {
    regs: &'a mut pt_regs,
    /// This is `None` with FRED, which returns through `pt_regs` itself.
    top: Option<&'a IdtTop>,
}

impl Frame<'_> {
    /// Returns the frame around `regs` if it has the expected layout. This writes nothing.
    ///
    /// # Safety
    ///
    /// `regs`, and the rest of the page that it ends in, are the caller's for the result's
    /// lifetime.
    pub(crate) unsafe fn recognise(regs: *mut pt_regs, delivery: Delivery) -> Option<Self> {
        let top = regs.wrapping_add(1).cast::<IdtTop>();
        // SAFETY: By the safety requirements, `regs` is valid and ours alone.
        let regs = unsafe { &mut *regs };
        // SAFETY: Every member of these unions is an integer.
        let (cs, ss) = unsafe { (regs.__bindgen_anon_1.cs, regs.__bindgen_anon_2.ssx) };
        if cs != KERNEL_CS {
            return None;
        }
        match delivery {
            Delivery::Fred => {
                (ss & FRED_EVENT == FRED_EVENT_NMI).then_some(Self { regs, top: None })
            }
            Delivery::Idt if top as usize % PAGE_SIZE != PAGE_SIZE - size_of::<IdtTop>() => None,
            Delivery::Idt => {
                // SAFETY: It is the rest of the page.
                let top = unsafe { &*top };
                top.belongs_to(regs).then_some(Self { regs, top: Some(top) })
            }
        }
    }

    /// Zeroes every copy of the general registers and the arithmetic flags, and makes the NMI
    /// return to `stub`.
    ///
    /// # Safety
    ///
    /// If anything returns through this frame, `stub` is the abort stub of the interrupted code.
    pub(crate) unsafe fn abandon(self, stub: usize) {
        let interrupted = self.regs.ip;
        *self.regs = pt_regs { ip: stub, ..scrubbed(self.regs) };
        let Some(top) = self.top else {
            // SAFETY: Every member of the union is an integer.
            unsafe { self.regs.__bindgen_anon_1.csx &= !FRED_AWAITS_ENDBRANCH };
            return;
        };
        top.dx.store(0, SeqCst);
        top.original.flags.fetch_and(!ARITHMETIC_FLAGS, SeqCst);
        top.iret.flags.fetch_and(!ARITHMETIC_FLAGS, SeqCst);
        // If a nested NMI has asked for a repeat, that must stand. It takes `stub` from `pt_regs`.
        let _ = top.iret.ip.compare_exchange(interrupted, stub, SeqCst, SeqCst);
    }
}

impl IdtTop {
    fn belongs_to(&self, regs: &pt_regs) -> bool {
        // The stack pointer is read last, so that an NMI that nests in between shows in it.
        let (ip, sp) = (self.iret.ip.load(SeqCst), self.iret.sp.load(SeqCst));
        let returns = ip == regs.ip && sp == regs.sp;
        let repeats = sp == &raw const regs.ip as usize;
        (returns || repeats)
            && self.iret.cs.load(SeqCst) as u16 == KERNEL_CS
            && self.executing.load(SeqCst) == 1
    }
}

/// A copy of those parts of `regs` that are never secret. It reads no general register but `rsp`.
pub(crate) fn scrubbed(regs: &pt_regs) -> pt_regs {
    pt_regs {
        orig_ax: regs.orig_ax,
        ip: regs.ip,
        __bindgen_anon_1: regs.__bindgen_anon_1,
        flags: regs.flags & !ARITHMETIC_FLAGS,
        sp: regs.sp,
        __bindgen_anon_2: regs.__bindgen_anon_2,
        ..Default::default()
    }
}

#[kunit_tests(tinkey_frame)]
mod tests {
    use super::*;

    const WORDS: usize = PAGE_SIZE / 8;
    /// Indices into a model of the stack's top page.
    const TOP: usize = WORDS - 12;
    const REGS: usize = TOP - 21;
    const SAVED_IP: usize = TOP - 5;

    const SECRET: usize = 0x5ec2_e75e_c2e7;
    const IP: usize = 0x1000;
    const STUB: usize = 0x2000;
    const REPEAT: usize = 0x3000;
    const CS: usize = KERNEL_CS as usize;
    const DIRTY: [usize; 5] = [IP, CS, 0x8d7, 0x4000, 0x18];
    const CLEAN: [usize; 5] = [STUB, CS, 0x002, 0x4000, 0x18];

    #[repr(align(4096))]
    struct Stack([usize; WORDS]);

    // SAFETY: It is made of integers.
    unsafe impl Zeroable for Stack {}

    impl Stack {
        fn after_nmi() -> Result<KBox<Self>> {
            let mut stack = KBox::<Self>::zeroed(GFP_KERNEL)?;
            stack.0[REGS..REGS + 15].fill(SECRET);
            for at in [SAVED_IP, TOP, TOP + 7] {
                stack.0[at..at + 5].copy_from_slice(&DIRTY);
            }
            stack.0[TOP + 5..TOP + 7].copy_from_slice(&[1, SECRET]);
            Ok(stack)
        }

        fn abandon(&mut self, at: usize, delivery: Delivery) -> bool {
            // SAFETY: The registers and the rest of the page lie in `self`.
            let frame = unsafe { Frame::recognise(self.0[at..].as_mut_ptr().cast(), delivery) };
            // SAFETY: Nothing returns through a model of a frame.
            frame.map(|frame| unsafe { frame.abandon(STUB) }).is_some()
        }
    }

    #[test]
    fn an_idt_frame_is_scrubbed_and_redirected() -> Result {
        let mut stack = Stack::after_nmi()?;
        assert!(stack.abandon(REGS, Delivery::Idt));
        assert!(!stack.0.contains(&SECRET) && !stack.0.contains(&DIRTY[2]));
        assert_eq!(stack.0[SAVED_IP..TOP], CLEAN);
        assert_eq!(stack.0[TOP..TOP + 5], CLEAN);
        Ok(())
    }

    #[test]
    fn a_nested_nmi_keeps_its_repeat() -> Result {
        let mut stack = Stack::after_nmi()?;
        stack.0[TOP] = REPEAT;
        stack.0[TOP + 3] = &raw const stack.0[SAVED_IP] as usize;
        assert!(stack.abandon(REGS, Delivery::Idt));
        assert!(!stack.0.contains(&SECRET));
        assert_eq!(stack.0[SAVED_IP..TOP], CLEAN);
        assert_eq!(stack.0[TOP], REPEAT);
        Ok(())
    }

    #[test]
    fn a_fred_frame_is_changed_in_pt_regs_only() -> Result {
        let mut stack = Stack::after_nmi()?;
        stack.0[SAVED_IP + 1] |= FRED_AWAITS_ENDBRANCH as usize;
        stack.0[SAVED_IP + 4] |= FRED_EVENT_NMI as usize;
        assert!(stack.abandon(REGS, Delivery::Fred));
        assert!(!stack.0[..TOP].contains(&SECRET));
        assert_eq!(stack.0[SAVED_IP..TOP - 1], CLEAN[..4]);
        assert_eq!(stack.0[TOP..TOP + 5], DIRTY);
        Ok(())
    }

    #[test]
    fn unknown_frames_are_refused() -> Result {
        for changed in [SAVED_IP + 1, TOP, TOP + 1, TOP + 3, TOP + 5] {
            let mut stack = Stack::after_nmi()?;
            stack.0[changed] ^= 3;
            assert!(!stack.abandon(REGS, Delivery::Idt));
        }
        let mut stack = Stack::after_nmi()?;
        assert!(!stack.abandon(REGS, Delivery::Fred));
        stack.0.copy_within(REGS.., REGS - 2);
        assert!(!stack.abandon(REGS - 2, Delivery::Idt));
        Ok(())
    }
}
