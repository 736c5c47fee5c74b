//! Rewrites the object to run in a process. Its instructions stay as they are, but for those that
//! a process cannot run. Between them go instructions that log each address and each branch, which
//! is a thousand times faster than single-stepping.

use crate::object::{map, OBJECT};
use iced_x86::{BlockEncoder, BlockEncoderOptions, Code, FlowControl, IcedError, Instruction as I};
use iced_x86::{InstructionBlock, InstructionInfoFactory, MemoryOperand, Mnemonic, OpAccess};
use iced_x86::{OpKind, Register as R};
use std::mem::offset_of;

pub const LOG_LEN: usize = 1 << 14;

/// What the added instructions use. It lies in the lowest 2 GiB, and so has absolute addresses.
#[repr(C, align(4096))]
pub struct Shared {
    pub debug_registers: [u64; 4],
    /// The program's `rax` and `rcx`, while an event is logged.
    spilled: [u64; 2],
    pub cursor: *mut Event,
    pub trap: Trap,
    pub log: Log,
    /// Inaccessible, so that a full log traps.
    end: [u8; 4096],
}

#[repr(C, align(4096))]
pub struct Log(pub [Event; LOG_LEN]);

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Event {
    pub value: u64,
    /// An index into [`Program::sites`].
    pub site: usize,
}

/// Why `ud2` ran.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Trap {
    Begin,
    Abort,
    /// The stack pointer has just left the arena.
    Left,
    End,
}

/// What an event's value is.
#[derive(Clone, Copy)]
pub enum Site {
    Memory {
        ip: u64,
        size: u64,
        writes: bool,
    },
    /// An operand of a division, or zero for a branch that was not taken.
    Timing,
    DebugRegister,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// With the CPU's own RTM instructions.
    Native,
    /// They trap.
    Modelled,
    /// They trap, and every event is logged.
    Traced,
}

/// Gives the instructions to run in place of one of the object's, to seed a bug.
pub type Change<'a> = &'a dyn Fn(&I) -> Option<Vec<I>>;

pub struct Program {
    pub run: u64,
    pub abandon: u64,
    pub shared: *mut Shared,
    pub sites: Vec<Site>,
}

impl Program {
    pub fn new(form: Form, change: Change<'_>) -> Self {
        let writable = libc::PROT_READ | libc::PROT_WRITE;
        let shared = map(0, size_of::<Shared>(), writable, libc::MAP_32BIT);
        let end = shared[offset_of!(Shared, end)..].as_mut_ptr();
        // SAFETY: It is the last page of the new mapping, which nothing reads.
        assert_eq!(unsafe { libc::mprotect(end.cast(), 4096, libc::PROT_NONE) }, 0);
        let shared = shared.as_mut_ptr().cast();

        let mut writer = Writer { form, shared, code: Vec::new(), sites: Vec::new() };
        let mut info = InstructionInfoFactory::new();
        for original in &OBJECT.code {
            let first = writer.code.len();
            for instruction in change(original).unwrap_or_else(|| vec![*original]) {
                writer.translate(instruction, &mut info).unwrap();
            }
            // Branches find their targets by these.
            writer.code[first..].iter_mut().for_each(|instruction| instruction.set_ip(0));
            writer.code[first].set_ip(original.ip());
        }

        let text = map(0, 15 * writer.code.len(), writable | libc::PROT_EXEC, libc::MAP_32BIT);
        let block = InstructionBlock::new(&writer.code, text.as_ptr() as u64);
        let options = BlockEncoderOptions::RETURN_NEW_INSTRUCTION_OFFSETS;
        let encoded = BlockEncoder::encode(64, block, options).unwrap();
        text[..encoded.code_buffer.len()].copy_from_slice(&encoded.code_buffer);
        let [run, abandon] = [OBJECT.run.start, OBJECT.abandon].map(|ip| {
            let index = writer.code.iter().position(|instruction| instruction.ip() == ip).unwrap();
            encoded.rip + u64::from(encoded.new_instruction_offsets[index])
        });
        Self { run, abandon, shared, sites: writer.sites }
    }
}

struct Writer {
    form: Form,
    shared: *mut Shared,
    code: Vec<I>,
    sites: Vec<Site>,
}

type Written = Result<(), IcedError>;

impl Writer {
    fn translate(&mut self, mut instruction: I, info: &mut InstructionInfoFactory) -> Written {
        let modelled = self.form != Form::Native;
        match instruction.mnemonic() {
            Mnemonic::Xbegin if modelled => {
                assert_eq!(instruction.near_branch_target(), instruction.next_ip());
                return self.trap(Trap::Begin);
            }
            Mnemonic::Xabort if modelled => return self.trap(Trap::Abort),
            Mnemonic::Xend if modelled => return self.trap(Trap::End),
            Mnemonic::Div | Mnemonic::Idiv => {
                assert_eq!(instruction.op0_kind(), OpKind::Register);
                for operand in [R::RAX, R::RDX, instruction.op0_register().full_register()] {
                    self.log(Site::Timing, MemoryOperand::with_base(operand))?;
                }
            }
            _ => {}
        }
        for used in info.info(&instruction).used_memory() {
            let (base, index, offset) = (used.base(), used.index(), used.displacement() as i64);
            let address = MemoryOperand::new(base, index, used.scale(), offset, 8, false, R::None);
            let writes = !matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
            let size = used.memory_size().size() as u64;
            self.log(Site::Memory { ip: instruction.ip(), size, writes }, address)?;
        }
        if instruction.code() == Code::Mov_r64_dr {
            self.log(Site::DebugRegister, absolute(0))?;
            let word = self.field(8 * instruction.op1_register().number());
            instruction = I::with2(Code::Mov_r64_rm64, instruction.op0_register(), word)?;
        }
        self.code.push(instruction);
        if instruction.flow_control() == FlowControl::ConditionalBranch {
            self.log(Site::Timing, absolute(0))?;
        }
        if modelled && instruction.code() == Code::Pop_r64 && instruction.op0_register() == R::RSP {
            self.trap(Trap::Left)?;
        }
        Ok(())
    }

    fn trap(&mut self, trap: Trap) -> Written {
        let field = self.field(offset_of!(Shared, trap));
        self.code.extend([I::with2(Code::Mov_rm64_imm32, field, trap as i32)?, I::with(Code::Ud2)]);
        Ok(())
    }

    /// Changes no register and no flag.
    fn log(&mut self, site: Site, value: MemoryOperand) -> Written {
        if self.form != Form::Traced {
            return Ok(());
        }
        let [rax, rcx] = [0, 8].map(|offset| self.field(offset_of!(Shared, spilled) + offset));
        let cursor = self.field(offset_of!(Shared, cursor));
        let event = |offset| MemoryOperand::with_base_displ(R::RCX, offset as i64);
        let (load, store) = (Code::Mov_r64_rm64, Code::Mov_rm64_r64);
        self.code.extend([
            I::with2(store, rax, R::RAX)?,
            I::with2(store, rcx, R::RCX)?,
            I::with2(Code::Lea_r64_m, R::RAX, value)?,
            I::with2(load, R::RCX, cursor)?,
            I::with2(store, event(offset_of!(Event, value)), R::RAX)?,
            I::with2(
                Code::Mov_rm64_imm32,
                event(offset_of!(Event, site)),
                self.sites.len() as i32,
            )?,
            I::with2(Code::Lea_r64_m, R::RCX, event(size_of::<Event>()))?,
            I::with2(store, cursor, R::RCX)?,
            I::with2(load, R::RAX, rax)?,
            I::with2(load, R::RCX, rcx)?,
        ]);
        self.sites.push(site);
        Ok(())
    }

    fn field(&self, offset: usize) -> MemoryOperand {
        absolute(self.shared as u64 + offset as u64)
    }
}

pub fn absolute(address: u64) -> MemoryOperand {
    MemoryOperand::with_displ(address, 8)
}
