//! An instruction, decoded once into the form that the emulator runs.

use crate::Cpuid;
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

/// How many 64-bit lanes a ZMM register has.
pub(crate) const LANES: usize = 8;
/// How many of them a VEX instruction can read: those of a YMM register.
pub(crate) const VEX_LANES: usize = 4;

/// Bits of a set of places that an instruction reads or writes.
pub(crate) mod place {
    pub(crate) const GENERAL: u64 = 1;
    pub(crate) const VECTOR: u64 = 1 << 16;
    pub(crate) const MMX: u64 = 1 << 48;
    /// No instruction uses both an MMX and a mask register, so the two kinds share their bits.
    pub(crate) const MASK: u64 = MMX;
    pub(crate) const MEMORY: u64 = 1 << 56;
    pub(crate) const OTHER: u64 = 1 << 57;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operand {
    General(u8),
    Mmx(u8),
    Vector(u8),
    Mask(u8),
    Memory,
    Immediate(u64),
    None,
}

/// The part of the emulator that runs an instruction.
#[derive(Clone, Copy)]
pub(crate) enum Unit {
    Scalar,
    Vex,
    /// It is EVEX, or it works on mask registers.
    Avx512,
}

/// The mask register that selects which elements of its result an EVEX instruction writes.
#[derive(Clone, Copy)]
pub(crate) struct Writemask {
    pub(crate) register: u8,
    /// Whether the other elements become zero. If not, they keep their values.
    pub(crate) is_zeroing: bool,
    /// How many bits of the result each bit of the mask governs.
    pub(crate) element_bits: u8,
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
    pub(crate) unit: Unit,
    /// The low byte of the immediate operand, or zero.
    pub(crate) immediate: u8,
    writemask: Option<Writemask>,
    /// Whether the memory operand is one element, which stands for a vector of its copies.
    pub(crate) is_broadcast: bool,
    pub(crate) features: Cpuid,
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
        let mut modelled = matches!(
            iced.encoding(),
            EncodingKind::Legacy | EncodingKind::VEX | EncodingKind::EVEX
        ) && iced.segment_prefix() == Register::None;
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
        let writemask = writemask(&iced);
        modelled &= writemask.is_some() == iced.has_op_mask();
        let immediate = operands.iter().find_map(|operand| match operand {
            Operand::Immediate(value) => Some(*value as u8),
            _ => None,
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
            unit: unit(&iced, &operands),
            immediate: immediate.unwrap_or(0),
            writemask,
            is_broadcast: iced.is_broadcast(),
            features: Cpuid::needed_by(&iced),
            reads,
            writes,
            flags_read: iced.rflags_read(),
            flags_modified: iced.rflags_modified(),
            flags_computed: iced.rflags_written(),
            flags_undefined: iced.rflags_undefined(),
        }
    }

    /// The writemask, as code for vectors of `N` lanes sees it. Only the code for EVEX has more
    /// than four, so the code for VEX spends no time on looking.
    #[inline(always)]
    pub(crate) fn writemask<const N: usize>(&self) -> Option<Writemask> {
        self.writemask.filter(|_| N > VEX_LANES)
    }

    /// How many 64-bit lanes operand `index` has.
    #[inline(always)]
    pub(crate) fn lanes(&self, index: usize) -> usize {
        self.bits[index] as usize / 64
    }

    /// `bits` bits of the immediate, from bit `shift` up.
    #[inline(always)]
    pub(crate) fn field(&self, shift: usize, bits: u32) -> usize {
        (usize::from(self.immediate) >> shift) % (1 << bits)
    }

    /// Whether a mask register is an operand, and not only the writemask.
    #[inline]
    pub(crate) fn has_mask_operand(&self) -> bool {
        matches!(self.operands, [Operand::Mask(_), ..] | [_, Operand::Mask(_), ..])
    }

    /// Whether this is `mov rax, [...]`.
    pub(crate) fn loads_rax(&self) -> bool {
        self.iced.code() == Code::Mov_r64_rm64
            && self.operands[..2] == [Operand::General(RAX), Operand::Memory]
    }

    /// The general register that this fills from a vector or an MMX register, if it does.
    #[inline(always)]
    pub(crate) fn general_from_vector(&self) -> Option<u8> {
        match self.operands {
            [Operand::General(number), Operand::Vector(_) | Operand::Mmx(_), ..] => Some(number),
            _ => None,
        }
    }

    /// Whether two operands are one register, as in the idioms that clear it.
    #[inline(always)]
    pub(crate) fn same(&self, a: usize, b: usize) -> bool {
        self.operands[a] == self.operands[b]
    }
}

/// The only instructions on XMM registers that are modelled without a VEX form.
fn may_be_legacy(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    matches!(mnemonic, Sha256msg1 | Sha256msg2 | Sha256rnds2 | Movdq2q | Movq2dq)
}

fn unit(iced: &Instruction, operands: &[Operand; 4]) -> Unit {
    match operands {
        [Operand::Mask(_), ..] | [_, Operand::Mask(_), ..] => Unit::Avx512,
        _ if iced.encoding() == EncodingKind::EVEX => Unit::Avx512,
        [Operand::Vector(_), ..] | [_, Operand::Vector(_), ..] => Unit::Vex,
        _ if matches!(iced.mnemonic(), Mnemonic::Vzeroall | Mnemonic::Vzeroupper) => Unit::Vex,
        _ => Unit::Scalar,
    }
}

/// The instruction's writemask, if it has one and the size of its elements is listed here.
fn writemask(iced: &Instruction) -> Option<Writemask> {
    use Mnemonic::*;
    let element_bits = match iced.mnemonic() {
        Vmovdqu8 | Vpalignr | Vpermb | Vpshufb => 8,
        Vmovdqa32 | Vmovdqu32 | Vpxord | Vpandd | Vpandnd | Vpord | Vpaddd | Vpsubd | Vpslld
        | Vpsrld | Vpshufd | Vpcmpeqd | Vpbroadcastd | Vbroadcasti32x4 | Vextracti32x4
        | Vinserti32x4 | Vpmulld | Vpabsd | Vpsllvd | Vpsrlvd | Vpsrad | Vpermd | Vpermi2d
        | Vpmovsxwd => 32,
        Vmovdqa64 | Vmovdqu64 | Vpxorq | Vpandq | Vpandnq | Vporq | Vpternlogq | Vpaddq
        | Vpsubq | Vpmuludq | Vpmuldq | Vpmadd52luq | Vpmadd52huq | Vpsllq | Vpsrlq | Vpsraq
        | Vpsllvq | Vpsrlvq | Vprolq | Vprorq | Valignq | Vpermq | Vpermt2q | Vpermi2q
        | Vpunpcklqdq | Vpunpckhqdq | Vpbroadcastq | Vbroadcasti64x2 | Vbroadcasti64x4
        | Vshufi64x2 | Vextracti64x2 | Vextracti64x4 | Vinserti64x2 | Vinserti64x4 | Vpblendmq
        | Vpcmpeqq | Vpcmpgtq | Vpcmpq | Vpcmpuq | Vptestmq | Vptestnmq => 64,
        _ => return None,
    };
    iced.has_op_mask().then(|| Writemask {
        register: iced.op_mask().number() as u8,
        is_zeroing: iced.zeroing_masking(),
        element_bits,
    })
}

/// How many bits of a mask register an instruction uses. A comparison, which is EVEX, writes all.
/// The others are VEX, and the last letter of their names tells, as in `kmovb` and `kunpckbw`.
fn mask_bits(iced: &Instruction) -> u32 {
    match (iced.encoding(), format!("{:?}", iced.mnemonic()).pop()) {
        (EncodingKind::VEX, Some('b')) => 8,
        (EncodingKind::VEX, Some('w')) => 16,
        (EncodingKind::VEX, Some('d')) => 32,
        _ => 64,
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
                _ if register.is_k() => return Some((Operand::Mask(number), mask_bits(iced))),
                _ if register.is_vector_register()
                    && (iced.encoding() != EncodingKind::Legacy
                        || may_be_legacy(iced.mnemonic())) =>
                {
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
            _ if register.is_k() => place::MASK,
            _ => return (place::OTHER, used.access()),
        };
        (first << register.number(), used.access())
    });
    // A register that may keep its value counts as read. Memory that a masked store skips does not.
    let memory = info.used_memory().iter().map(|used| match used.access() {
        OpAccess::CondWrite => (place::MEMORY, OpAccess::Write),
        access => (place::MEMORY, access),
    });
    registers.chain(memory).fold((0, 0), |(reads, writes), (place, access)| match access {
        OpAccess::None | OpAccess::NoMemAccess => (reads, writes),
        OpAccess::Read | OpAccess::CondRead => (reads | place, writes),
        OpAccess::Write => (reads, writes | place),
        _ => (reads | place, writes | place),
    })
}
