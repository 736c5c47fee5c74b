//! Runs a [`Program`], and plays the CPU's part in signal handlers: RTM, NMIs, and the watch on
//! every access.

use crate::cases::{Case, COUNT, FRESH};
use crate::object::{map, OBJECT};
use crate::program::{Change, Event, Form, Program, Site, Trap, LOG_LEN};
use libc::{mcontext_t, REG_EFL, REG_RAX, REG_RCX, REG_RIP, REG_RSP};
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ptr::null_mut;
use tinkey_arena::{Arena, Job, Mode};
use tinkey_core::{Error, Request};

pub const LINE: usize = 64;
const SIZE: usize = size_of::<Arena>();
const PAD: [u8; 32] = *b"any pad will do, if it has no 0.";
/// The status of an abort for a conflict, which may be retried.
pub const CONFLICT: u32 = 0b110;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    /// Between XBEGIN and XEND, or on the arena's stack, something outside the arena was written.
    WriteOutside,
    KeyOutsideTransaction,
    DirtyRegisters,
    DirtyArena,
    UnpairedEnd,
}

/// What one run did.
#[derive(Default)]
pub struct Trace {
    pub findings: BTreeSet<Finding>,
    pub events: u64,
    /// A hash of all events, in order.
    pub digest: u64,
    /// For each line of the arena, 1 if it was only read, or 3 if written.
    pub lines: Vec<u8>,
    /// The lines of constants and of the caller's stack that were touched.
    pub other_lines: BTreeSet<u64>,
    /// The most bytes of stack that the compiled code used.
    pub depth: usize,
    /// The status that `tinkey_arena_run` returned.
    pub status: u32,
    /// What [`Arena::collect`] gave.
    pub result: Option<Result<Vec<u8>, Error>>,
    /// Whether the run changed the mailbox, its link and outcome aside.
    pub published: bool,
}

/// What an abort restores.
struct Checkpoint {
    registers: [i64; 23],
    vectors: libc::_libc_fpstate,
    arena: Vec<u8>,
}

pub struct Machine {
    program: Program,
    pub arena: *mut Arena,
    mode: Mode,
    trace: Trace,
    transaction: Option<Checkpoint>,
    /// Whether the master key has been read, and the stack is still the arena's.
    secret: bool,
    /// The event before which a transaction aborts, or else an NMI comes.
    strike: u64,
    log_start: usize,
}

thread_local!(static RUNNING: Cell<*mut Machine> = const { Cell::new(null_mut()) });

impl Machine {
    pub fn new(form: Form) -> Self {
        Self::changed(form, &|_| None)
    }

    /// A machine for the calling thread.
    pub fn changed(form: Form, change: Change<'_>) -> Self {
        let writable = libc::PROT_READ | libc::PROT_WRITE;
        let (room, stack) = (map(0, 2 * SIZE, writable, 0), map(0, 1 << 18, writable, 0));
        let stack =
            libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: 1 << 18 };
        // SAFETY: Zeros are a valid `sigaction`, and the stack is never unmapped.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = on_signal as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            assert_eq!(libc::sigaltstack(&stack, null_mut()), 0);
            assert_eq!(libc::sigaction(libc::SIGILL, &action, null_mut()), 0);
            assert_eq!(libc::sigaction(libc::SIGSEGV, &action, null_mut()), 0);
        }
        Self {
            program: Program::new(form, change),
            arena: room.as_mut_ptr().map_addr(|start| start.next_multiple_of(SIZE)).cast(),
            mode: Mode::Cached,
            trace: Trace::default(),
            transaction: None,
            secret: false,
            strike: u64::MAX,
            log_start: 0,
        }
    }

    pub fn run(&mut self, case: &Case, mode: Mode) -> Trace {
        self.run_struck(case, mode, u64::MAX)
    }

    /// One attempt, as the module makes it. Before event `strike`, a transaction aborts or an NMI comes.
    pub fn run_struck(&mut self, case: &Case, mode: Mode, strike: u64) -> Trace {
        let request = Request::parse(case.operation, &case.key, &case.input);
        let job = match request.and_then(|request| Job::new(&request, &case.vault, FRESH, COUNT)) {
            Ok(job) => job,
            Err(error) => return Trace { result: Some(Err(error)), ..Trace::default() },
        };
        (self.mode, self.strike) = (mode, strike);
        self.trace = Trace { lines: vec![0; SIZE / LINE], ..Trace::default() };
        self.rewind();
        let word = |i: usize| std::array::from_fn(|j| case.master_key[8 * i + j] ^ PAD[8 * i + j]);
        let mut output = [0; 4096];
        // SAFETY: The arena and `shared` are this machine's, and `run` is `tinkey_arena_run`. The
        // handlers reach the machine only during that call.
        let (status, posted) = unsafe {
            (*self.program.shared).debug_registers = [0, 1, 2, 3].map(word).map(u64::from_le_bytes);
            (*self.arena).post(&job, &PAD).unwrap();
            let posted = self.bytes().to_vec();
            let run: extern "C" fn(*mut Arena, Mode) -> u32 = std::mem::transmute(self.program.run);
            let arena = self.arena;
            RUNNING.set(self);
            let status = run(arena, mode);
            RUNNING.set(null_mut());
            (status, posted)
        };
        self.drain();
        self.check_arena();
        let mailbox = Arena::MAILBOX.start + 16..;
        self.trace.published = self.bytes()[mailbox.clone()] != posted[mailbox];
        // SAFETY: The run is over.
        let result = unsafe { (*self.arena).collect(&mut output) };
        self.note(self.bytes().iter().any(|&byte| byte != 0), Finding::DirtyArena);
        self.bytes_mut().fill(0);
        let result = result.map(|result| result.map(|len| output[..len].to_vec()));
        Trace { status, result, ..std::mem::take(&mut self.trace) }
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: The program is not running, or is stopped in a handler.
        unsafe { std::slice::from_raw_parts(self.arena.cast(), SIZE) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: As in `bytes`.
        unsafe { std::slice::from_raw_parts_mut(self.arena.cast(), SIZE) }
    }

    fn note(&mut self, found: bool, finding: Finding) {
        self.trace.findings.extend(found.then_some(finding));
    }

    fn check_arena(&mut self) {
        let dirty = self.bytes()[..Arena::STACK.end].iter().any(|&byte| byte != 0);
        self.note(dirty, Finding::DirtyArena);
    }

    /// Empties the log, and leaves just so much room that it is full at the strike.
    fn rewind(&mut self) -> *mut Event {
        self.log_start = LOG_LEN - (self.strike - self.trace.events).min(LOG_LEN as u64) as usize;
        // SAFETY: `shared` is this machine's, and the cursor is in the log or just past it.
        unsafe {
            let shared = &mut *self.program.shared;
            shared.cursor = shared.log.0.as_mut_ptr().add(self.log_start);
            shared.cursor
        }
    }

    fn drain(&mut self) {
        // SAFETY: The program is not running, and has left the cursor in the log or just past it.
        let events = unsafe {
            let shared = &*self.program.shared;
            &shared.log.0[self.log_start..shared.cursor.offset_from_unsigned(shared.log.0.as_ptr())]
        };
        self.trace.events += events.len() as u64;
        events.iter().for_each(|&event| self.observe(event));
    }

    fn observe(&mut self, Event { value, site }: Event) {
        let mixed = self.trace.digest.rotate_left(23) ^ value ^ (site as u64) << 47;
        self.trace.digest = mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let (ip, size, writes) = match self.program.sites[site] {
            Site::Memory { ip, size, writes } => (ip, size, writes),
            Site::Timing => return,
            Site::DebugRegister => {
                self.secret = true;
                let exposed = self.mode == Mode::Transaction && self.transaction.is_none();
                return self.note(exposed, Finding::KeyOutsideTransaction);
            }
        };
        for address in [value, value + size - 1] {
            let offset = address.wrapping_sub(self.arena as u64) as usize;
            if let Some(line) = self.trace.lines.get_mut(offset / LINE) {
                *line |= if writes { 3 } else { 1 };
                if !OBJECT.run.contains(&ip) {
                    self.trace.depth =
                        self.trace.depth.max(Arena::STACK.end.saturating_sub(offset));
                }
            } else {
                self.trace.other_lines.insert(address / LINE as u64);
                let confined =
                    self.secret || self.transaction.is_some() || !OBJECT.run.contains(&ip);
                self.note(writes && confined, Finding::WriteOutside);
            }
        }
    }

    fn on_trap(&mut self, cpu: &mut mcontext_t) {
        cpu.gregs[REG_RIP as usize] += 2;
        // SAFETY: The program has just stored a `Trap`, and the kernel the vector registers.
        let (trap, vectors) = unsafe { ((*self.program.shared).trap, *cpu.fpregs) };
        match trap {
            Trap::Begin => {
                let arena = self.bytes().to_vec();
                self.transaction = Some(Checkpoint { registers: cpu.gregs, vectors, arena });
            }
            Trap::Abort => self.abort(cpu, 1),
            Trap::Left => {
                // The first 15 are the general registers but `rsp`.
                let general = cpu.gregs[..REG_RSP as usize].iter().any(|&value| value != 0);
                let vector = vectors._xmm.iter().any(|register| register.element != [0; 4]);
                self.note(general || vector, Finding::DirtyRegisters);
                self.check_arena();
                self.secret = false;
            }
            Trap::End => {
                let unpaired = self.transaction.take().is_none();
                self.note(unpaired, Finding::UnpairedEnd);
                self.note(self.secret, Finding::KeyOutsideTransaction);
                self.check_arena();
            }
        }
    }

    /// Rolls back the registers and the arena. Any other write is a finding already.
    fn abort(&mut self, cpu: &mut mcontext_t, status: u32) {
        let Some(checkpoint) = self.transaction.take() else { return };
        self.bytes_mut().copy_from_slice(&checkpoint.arena);
        cpu.gregs = checkpoint.registers;
        cpu.gregs[REG_RAX as usize] = status.into();
        // SAFETY: The kernel restores the vector registers from there.
        unsafe { (*cpu.fpregs)._xmm = checkpoint.vectors._xmm };
        self.secret = false;
    }

    /// Does what the module's handler does, if the stack is the arena's.
    fn nmi(&mut self, cpu: &mut mcontext_t) {
        if (cpu.gregs[REG_RSP as usize] as usize).wrapping_sub(self.arena as usize) < SIZE {
            cpu.gregs[..REG_RSP as usize].fill(0);
            cpu.gregs[REG_EFL as usize] &= !0x8d5;
            cpu.gregs[REG_RIP as usize] = self.program.abandon as i64;
            self.bytes_mut()[..Arena::STACK.end].fill(0);
        }
    }

    fn on_full_log(&mut self, cpu: &mut mcontext_t) {
        let struck = self.trace.events == self.strike;
        if struck {
            self.strike = u64::MAX;
        }
        cpu.gregs[REG_RCX as usize] = self.rewind() as i64;
        if struck {
            match self.mode {
                Mode::Transaction => self.abort(cpu, CONFLICT),
                Mode::Cached => self.nmi(cpu),
            }
        }
    }
}

extern "C" fn on_signal(signal: i32, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: Unless it is null, its owner is waiting for the program, in this thread.
    let machine = unsafe { RUNNING.get().as_mut() }.expect("a crash outside the program");
    machine.drain();
    if signal == libc::SIGILL {
        machine.on_trap(&mut context.uc_mcontext);
        machine.rewind();
    } else {
        // SAFETY: A SIGSEGV has an address, and `shared` is live.
        let (address, end) =
            unsafe { (info.si_addr(), (*machine.program.shared).log.0.as_ptr_range().end) };
        assert_eq!(address as usize, end as usize, "the program crashed");
        machine.on_full_log(&mut context.uc_mcontext);
    }
}
