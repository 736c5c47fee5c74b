//! One call of `tinkey_slice`, from entry to return, with the NMIs that cut it short.

use crate::cpu::Cpu;
use crate::instruction::{place, Decoded, CALLEE_SAVED, RAX, RDX, RSP};
use crate::mark::{Mark, Word};
use crate::memory::{Arguments, Memory};
use crate::{Coverage, Cpuid, Finding, Footprint, Program, Violation};
use iced_x86::Mnemonic;

/// Far more instructions than fit the time that interrupts may be off.
const MAX_INSTRUCTIONS: u64 = 50_000_000;
/// How often one step is abandoned: less than the backend bears before it gives up.
const MAX_STALLS: u32 = 90;

/// When an NMI strikes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aborts {
    /// Never.
    Never,
    /// Before each instruction that none has struck at yet.
    AtEachInstruction,
    /// Once in so many instructions, on average.
    AtRandom(u64),
}

/// Runs slices, and records what they cover.
pub(crate) struct Emulator<'a> {
    pub(crate) program: &'a Program,
    pub(crate) coverage: Coverage,
    pub(crate) footprint: Footprint,
    pub(crate) aborts: Aborts,
    pub(crate) allowed: Cpuid,
    pub(crate) random: fastrand::Rng,
    /// How many aborts there have been since a step ended.
    pub(crate) stalls: u32,
}

impl Emulator<'_> {
    /// Returns the arguments after the slice, and whether an NMI struck.
    pub(crate) fn run(&mut self, memory: Memory<'_>) -> Result<(Arguments, bool), Finding> {
        let aborts_before = self.coverage.aborts;
        let (mut cpu, mut index) = (Cpu::new(memory), 0);
        cpu.allowed = self.allowed;
        self.call(&mut cpu, &mut index).map_err(|violation| Finding {
            violation,
            routine: cpu.memory.routine.map(|(routine, _)| routine),
            place: self.program.describe(index),
        })?;
        let Memory { arguments, finished, constants_read, footprint, .. } = cpu.memory;
        self.footprint.extend(footprint);
        if !finished.is_empty() || self.coverage.aborts == aborts_before {
            self.stalls = 0;
        }
        self.coverage.routines.extend(finished);
        self.coverage.constants_read = self.coverage.constants_read.max(constants_read);
        Ok((arguments, self.coverage.aborts != aborts_before))
    }

    fn call(&mut self, cpu: &mut Cpu<Memory<'_>>, index: &mut usize) -> Result<(), Violation> {
        let Program { code, guarded, exit, .. } = self.program;
        let Arguments { workspace, custody, words } = &cpu.memory.arguments;
        for (register, argument) in [(7, workspace), (6, custody), (RDX, words)] {
            cpu.general[usize::from(register)] = Word::public(argument.address);
        }
        let callers = CALLEE_SAVED.map(|register| cpu.general[register]);
        cpu.push(Word::ZERO);

        let (mut key_word_age, mut sealing_key_exposed_at) = (0, None);
        for executed in 1..MAX_INSTRUCTIONS {
            let is_guarded = guarded.contains(index);
            if is_guarded && self.aborts != Aborts::Never && self.strikes(cpu, *index) {
                cpu.scrub();
                *index = *exit;
                continue;
            }
            if !is_guarded && cpu.holds_a_secret() {
                return Err(Violation::SecretSurvives);
            }
            let op = code.get(*index).ok_or(Violation::UnknownInstruction)?;
            if is_guarded && op.writes & place::GENERAL << RSP != 0 {
                return Err(Violation::StackMoved);
            }
            let branches = cpu.execute(op)?;
            self.coverage.reached[*index] = true;
            if let Some(word) = cpu.memory.written_word.take() {
                self.coverage.key_writes.insert(*index, word);
            }

            let moved = op.general_from_vector().map(|number| cpu.general[usize::from(number)]);
            if moved.is_some_and(|word| cpu.memory.ledger.round_keys.contains(&word.value)) {
                sealing_key_exposed_at.get_or_insert(*index);
            }
            if cpu.general[usize::from(RAX)].mark == Mark::MASTER {
                self.follow_key_word(cpu, op, *index, key_word_age)?;
                key_word_age += 1;
            } else {
                key_word_age = 0;
            }
            if !is_guarded && cpu.holds_a_secret() {
                return Err(Violation::SecretSurvives);
            }
            if op.mnemonic == Mnemonic::Ret {
                // This waits for the end, as it is worse if the word then leaks.
                if let Some(exposed_at) = sealing_key_exposed_at {
                    (*index, cpu.memory.routine) = (exposed_at, None);
                    return Err(Violation::SealingKeyExposed);
                }
                self.coverage.instructions += executed;
                let restored = CALLEE_SAVED.map(|register| cpu.general[register]) == callers;
                return (restored && cpu.stack.is_empty())
                    .then_some(())
                    .ok_or(Violation::BadReturn);
            }
            if branches {
                // The branches that are taken tell which instructions run.
                cpu.memory.footprint.add(*index);
                *index = op.target.ok_or(Violation::UnknownInstruction)?;
            } else {
                *index += 1;
            }
        }
        Err(Violation::Endless)
    }

    /// `rax` may hold a word of the master key straight from its source, for one more instruction.
    #[cold]
    fn follow_key_word(
        &mut self,
        cpu: &Cpu<Memory<'_>>,
        op: &Decoded,
        index: usize,
        age: u32,
    ) -> Result<(), Violation> {
        match age {
            0 if op.loads_rax() => _ = self.coverage.key_reads.insert(index, cpu.memory.key_word),
            1 if op.writes & place::GENERAL << RAX == 0 => {}
            _ => return Err(Violation::MasterKeyExposed),
        }
        Ok(())
    }

    fn strikes(&mut self, cpu: &Cpu<Memory<'_>>, index: usize) -> bool {
        let is_due = match self.aborts {
            Aborts::Never => false,
            Aborts::AtEachInstruction => !self.coverage.aborted[index],
            Aborts::AtRandom(period) => self.random.u64(..period) == 0,
        };
        if !is_due || self.stalls >= MAX_STALLS && cpu.memory.finished.is_empty() {
            return false;
        }
        self.coverage.aborted[index] = true;
        self.coverage.aborts += 1;
        self.stalls += 1;
        true
    }
}
