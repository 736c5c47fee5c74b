//! An instruction, decoded once into the form that the emulator runs.

use iced_x86::{
    Code, EncodingKind, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

pub(crate) const RAX: u8 = 0;
pub(crate) const RDX: u8 = 2;
pub(crate) const RSP: u8 = 4;
pub(crate) const RSI: u8 = 6;
pub(crate) const RDI: u8 = 7;
/// `rbx`, `rsp`, `rbp` and `r12` to `r15`.
pub(crate) const CALLEE_SAVED: [usize; 7] = [3, 4, 5, 12, 13, 14, 15];

/// Bits of a set of places that an instruction reads or writes.
pub(crate) mod place {
    pub(crate) const GENERAL: u64 = 1;
    pub(crate) const VECTOR: u64 = 1 << 16;
    pub(crate) const MMX: u64 = 1 << 32;
    pub(crate) const MEMORY: u64 = 1 << 40;
    pub(crate) const OTHER: u64 = 1 << 41;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    General(u8),
    Mmx(u8),
    Vector(u8),
    Memory,
    Immediate(u64),
    None,
}

pub(crate) struct Decoded {
    pub(crate) iced: Instruction,
    /// `INVALID` if the encoding or an operand is of a kind that is not modelled.
    pub(crate) mnemonic: Mnemonic,
    pub(crate) operands: [Operand; 4],
    /// The width of each operand.
    pub(crate) bits: [u32; 4],
    /// The address's registers, each with its factor.
    pub(crate) address: [Option<(u8, u8)>; 2],
    pub(crate) displacement: u64,
    /// The index of the instruction that a branch leads to.
    pub(crate) target: Option<usize>,
    /// Whether the first operand, or the second, is an XMM or YMM register.
    pub(crate) is_vector: bool,
    /// What iced-x86 says of the instruction: [`place`]s, then `RflagsBits`.
    pub(crate) reads: u64,
    pub(crate) writes: u64,
    pub(crate) flags_read: u32,
    pub(crate) flags_modified: u32,
    pub(crate) flags_computed: u32,
    pub(crate) flags_undefined: u32,
}

impl Decoded {
    pub(crate) fn new(iced: Instruction, target: Option<usize>) -> Self {
        let (mut operands, mut bits) = ([Operand::None; 4], [0; 4]);
        let mut modelled = matches!(iced.encoding(), EncodingKind::Legacy | EncodingKind::VEX)
            && iced.segment_prefix() == Register::None;
        for index in 0..iced.op_count().min(4) {
            match operand(&iced, index) {
                Some(known) => (operands[index as usize], bits[index as usize]) = known,
                None => modelled = false,
            }
        }
        let scale = iced.memory_index_scale() as u8;
        let address =
            [(iced.memory_base(), 1), (iced.memory_index(), scale)].map(|(part, factor)| {
                modelled &= part.is_gpr64() || matches!(part, Register::None | Register::RIP);
                part.is_gpr64().then_some((part.number() as u8, factor))
            });
        let (reads, writes) = accesses(&iced);
        Self {
            iced,
            mnemonic: if modelled { iced.mnemonic() } else { Mnemonic::INVALID },
            operands,
            bits,
            address,
            displacement: iced.memory_displacement64(),
            target,
            is_vector: operands[..2].iter().any(|operand| matches!(operand, Operand::Vector(_))),
            reads,
            writes,
            flags_read: iced.rflags_read(),
            flags_modified: iced.rflags_modified(),
            flags_computed: iced.rflags_written(),
            flags_undefined: iced.rflags_undefined(),
        }
    }

    /// Whether this is `mov rax, [...]`.
    pub(crate) fn loads_rax(&self) -> bool {
        self.iced.code() == Code::Mov_r64_rm64
            && self.operands[..2] == [Operand::General(RAX), Operand::Memory]
    }

    /// Whether two operands are one register, as in the idioms that clear it.
    pub(crate) fn same(&self, a: usize, b: usize) -> bool {
        self.operands[a] == self.operands[b]
    }
}

fn operand(iced: &Instruction, index: u32) -> Option<(Operand, u32)> {
    match iced.op_kind(index) {
        OpKind::Register => {
            let register = iced.op_register(index);
            let number = register.full_register().number() as u8;
            let operand = match register {
                Register::AH | Register::BH | Register::CH | Register::DH => return None,
                _ if register.is_gpr() => Operand::General(number),
                _ if register.is_mm() => Operand::Mmx(number),
                _ if register.is_vector_register() && iced.encoding() == EncodingKind::VEX => {
                    Operand::Vector(number)
                }
                _ => return None,
            };
            Some((operand, 8 * register.size() as u32))
        }
        OpKind::Memory => Some((Operand::Memory, 8 * iced.memory_size().size() as u32)),
        OpKind::NearBranch64 => Some((Operand::None, 0)),
        _ => Some((Operand::Immediate(iced.try_immediate(index).ok()?), 64)),
    }
}

fn accesses(iced: &Instruction) -> (u64, u64) {
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info(iced);
    let registers = info.used_registers().iter().map(|used| {
        let register = used.register().full_register();
        let first = match register {
            _ if register.is_gpr() => place::GENERAL,
            _ if register.is_vector_register() => place::VECTOR,
            _ if register.is_mm() => place::MMX,
            _ => return (place::OTHER, used.access()),
        };
        (first << register.number(), used.access())
    });
    let memory = info.used_memory().iter().map(|used| (place::MEMORY, used.access()));
    registers.chain(memory).fold((0, 0), |(reads, writes), (place, access)| match access {
        OpAccess::None | OpAccess::NoMemAccess => (reads, writes),
        OpAccess::Read | OpAccess::CondRead => (reads | place, writes),
        OpAccess::Write => (reads, writes | place),
        _ => (reads | place, writes | place),
    })
}
