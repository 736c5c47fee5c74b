//! Checks the two functions of `rust/module/debugreg.S`, which write DR0-DR3.
//!
//! `tinkey_debugreg_load` is given the master key in memory, and a pad that is public. A *padded
//! word* is word n of the key XOR word n of the pad. The code may read the key in one way only: by
//! XORing a word of it into `rax` while `rax` holds that word of the pad. It may then do nothing
//! with the padded word but copy it to DRn, since the pad would turn it back into the key.

use crate::cpu::Cpu;
use crate::flat::Flat;
use crate::instruction::{place, Decoded, Operand, CALLEE_SAVED, RAX, RDI, RSI, RSP};
use crate::mark::{Mark, Word};
use crate::program::{Failure, RETURN_THUNK};
use crate::{Finding, Program, Violation};
use iced_x86::{Code, Mnemonic, Register};

/// Any eight words will do, as long as they and their XORs all differ.
const KEY: [u64; 4] =
    [0x243f_6a88_85a3_08d3, 0x1319_8a2e_0370_7344, 0xa409_3822_299f_31d0, 0x082e_fa98_ec4e_6c89];
const PAD: [u64; 4] =
    [0x4528_21e6_38d0_1377, 0xbe54_66cf_34e9_0c6c, 0xc0ac_29b7_c97c_50dd, 0x3f84_d5b5_b547_0917];
/// Far more instructions than it takes to write four registers.
const MAX_INSTRUCTIONS: usize = 1000;

/// The machine code of `tinkey_debugreg_load` and `tinkey_debugreg_clear`.
pub struct DebugRegisterCode {
    load: Program,
    clear: Program,
}

impl DebugRegisterCode {
    /// The two functions in an ELF file.
    pub fn from_elf(bytes: &[u8]) -> Result<Self, Failure> {
        Ok(Self {
            load: Program::function(bytes, "tinkey_debugreg_load")?,
            clear: Program::function(bytes, "tinkey_debugreg_clear")?,
        })
    }

    /// Calls each function undisturbed, and then with an NMI before each instruction that the
    /// handler scrubs. Returns how many calls were abandoned so, unless one broke a rule.
    pub fn check(&self) -> Result<usize, Finding> {
        Ok(check(&self.load, Purpose::Load)? + check(&self.clear, Purpose::Clear)?)
    }
}

#[derive(Clone, Copy)]
enum Purpose {
    Load,
    Clear,
}

fn check(program: &Program, purpose: Purpose) -> Result<usize, Finding> {
    let finding =
        |violation, index| Finding { violation, routine: None, place: program.describe(index) };
    let mut reached = vec![false; program.without_traps().len()];
    let mut run = |abort_at| {
        let mut call = Call::new(program, purpose);
        call.run(abort_at, &mut reached).map_err(|violation| finding(violation, call.index))
    };
    let guarded = run(None)?;
    (0..guarded).try_for_each(|abort_at| run(Some(abort_at)).map(drop))?;
    match reached.iter().position(|&was_reached| !was_reached) {
        Some(index) => Err(finding(Violation::NotReached, index)),
        None => Ok(guarded),
    }
}

/// One call of a function.
struct Call<'a> {
    program: &'a Program,
    purpose: Purpose,
    cpu: Cpu<Flat>,
    /// The instruction that is running.
    index: usize,
    /// Which of DR0-DR3 have been given their value.
    written: [bool; 4],
}

impl<'a> Call<'a> {
    fn new(program: &'a Program, purpose: Purpose) -> Self {
        let words = match purpose {
            Purpose::Load => {
                [KEY.map(|value| Word { value, mark: Mark::MASTER }), PAD.map(Word::public)]
                    .concat()
            }
            Purpose::Clear => Vec::new(),
        };
        let mut cpu = Cpu::new(Flat { words, is_writable: false });
        cpu.general[usize::from(RDI)] = Word::public(Flat::address(0));
        cpu.general[usize::from(RSI)] = Word::public(Flat::address(KEY.len()));
        Self { program, purpose, cpu, index: 0, written: [false; 4] }
    }

    /// Runs to the return, and counts the instructions at which an NMI would be scrubbed. One
    /// strikes when that count is `abort_at`.
    fn run(&mut self, abort_at: Option<usize>, reached: &mut [bool]) -> Result<usize, Violation> {
        let Program { guarded, exit, .. } = self.program;
        let callers = CALLEE_SAVED.map(|register| self.cpu.general[register]);
        self.cpu.push(Word::ZERO);

        let mut count = 0;
        for _ in 0..MAX_INSTRUCTIONS {
            let is_guarded = guarded.contains(&self.index);
            let strikes = is_guarded && abort_at == Some(count);
            count += usize::from(is_guarded);
            if strikes {
                self.cpu.scrub();
                self.index = *exit;
                continue;
            }
            let code = self.program.without_traps();
            let op = code.get(self.index).ok_or(Violation::UnknownInstruction)?;
            let returns = op.iced.code() == Code::Retnq
                || op.mnemonic == Mnemonic::Jmp && op.iced.near_branch_target() == RETURN_THUNK;
            if is_guarded && (returns || op.writes & place::GENERAL << RSP != 0) {
                return Err(Violation::StackMoved);
            }
            if !is_guarded && self.cpu.holds_a_secret() {
                return Err(Violation::SecretSurvives);
            }
            reached[self.index] = true;
            if returns {
                self.check_return(callers, abort_at.is_some())?;
                return Ok(count);
            }
            let branches = self.execute(op)?;
            if !is_guarded && self.cpu.holds_a_secret() {
                return Err(Violation::SecretSurvives);
            }
            self.index = match branches {
                true => op.target.ok_or(Violation::UnknownInstruction)?,
                false => self.index + 1,
            };
        }
        Err(Violation::Endless)
    }

    fn rax(&self) -> Word {
        self.cpu.general[usize::from(RAX)]
    }

    /// Returns whether the instruction branches.
    fn execute(&mut self, op: &Decoded) -> Result<bool, Violation> {
        if op.iced.code() == Code::Mov_dr_r64 {
            return self.write_debug_register(op).map(|()| false);
        }
        if let Some(word) = self.word_padded_by(op) {
            // For this one instruction the word is a plain secret, which `rax` and the flags may hold.
            self.cpu.memory.words[word].mark = Mark::SECRET;
            let branches = self.cpu.execute(op);
            self.cpu.memory.words[word].mark = Mark::MASTER;
            return branches;
        }
        let rax = place::GENERAL << RAX;
        let uses_padded_word = op.reads & rax != 0 && !self.rax().mark.is_public();
        let branches = self.cpu.execute(op)?;
        let keeps_padded_word = op.writes & rax == 0 && !self.rax().mark.is_public();
        if uses_padded_word || self.cpu.marked_registers() != usize::from(keeps_padded_word) {
            return Err(Violation::MasterKeyExposed);
        }
        Ok(branches)
    }

    /// The word of the key that `op` XORs into `rax`, if `rax` holds that word of the pad.
    fn word_padded_by(&mut self, op: &Decoded) -> Option<usize> {
        let is_xor = op.iced.code() == Code::Xor_r64_rm64
            && op.operands[..2] == [Operand::General(RAX), Operand::Memory];
        let word = PAD.iter().position(|&pad| is_xor && self.rax() == Word::public(pad))?;
        let is_key = self.cpu.effective_address(op) == Word::public(Flat::address(word));
        (is_key && word < self.cpu.memory.words.len()).then_some(word)
    }

    fn write_debug_register(&mut self, op: &Decoded) -> Result<(), Violation> {
        let number = [Register::DR0, Register::DR1, Register::DR2, Register::DR3]
            .iter()
            .position(|&register| register == op.iced.op0_register())
            .ok_or(Violation::UnknownInstruction)?;
        let expected = match self.purpose {
            Purpose::Load => Word { value: KEY[number] ^ PAD[number], mark: Mark::SECRET },
            Purpose::Clear => Word::ZERO,
        };
        self.written[number] = true;
        let source = self.cpu.general[op.iced.op1_register().number()];
        (source == expected).then_some(()).ok_or(Violation::WrongResult)
    }

    fn check_return(&mut self, callers: [Word; 7], was_aborted: bool) -> Result<(), Violation> {
        if self.cpu.stack != [Word::ZERO] {
            return Err(Violation::BadReturn);
        }
        self.cpu.pop();
        if CALLEE_SAVED.map(|register| self.cpu.general[register]) != callers {
            return Err(Violation::BadReturn);
        }
        let is_complete = self.written == [true; 4];
        let is_right = match (self.purpose, was_aborted) {
            (Purpose::Load, false) => is_complete && self.rax().low(8).value == 1,
            (Purpose::Load, true) => self.rax().low(8).value == 0,
            // It has no way to tell its caller of a failure.
            (Purpose::Clear, _) => is_complete,
        };
        is_right.then_some(()).ok_or(Violation::WrongResult)
    }
}
