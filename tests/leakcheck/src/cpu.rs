//! The registers, and how instructions reach their operands.
//!
//! Every access is recorded, and held against what iced-x86 says of the instruction.

use crate::bus::Bus;
use crate::instruction::{place, Decoded, Operand, Unit, LANES, RAX, RSP, VEX_LANES};
use crate::mark::{Mark, Word};
use crate::{Cpuid, Violation};
use std::array::from_fn;

/// The arithmetic flags are the low bits of iced-x86's `RflagsBits`.
const FLAGS: usize = 6;

pub(crate) struct Cpu<B> {
    pub(crate) general: [Word; 16],
    mmx: [Word; 8],
    pub(crate) vectors: [[Word; LANES]; 32],
    pub(crate) masks: [Word; 8],
    pub(crate) flags: u32,
    flag_marks: [Mark; FLAGS],
    /// The stack, which only `push`, `pop` and `ret` can reach.
    pub(crate) stack: Vec<Word>,
    pub(crate) memory: B,
    /// What the running code may use. At first that is everything.
    pub(crate) allowed: Cpuid,
    violation: Option<Violation>,
    reads: u64,
    writes: u64,
}

/// The numbers of the flags in `set`.
fn each_flag(set: u32) -> impl Iterator<Item = usize> {
    let mut rest = set & ((1 << FLAGS) - 1);
    std::iter::from_fn(move || {
        let flag = (rest != 0).then_some(rest.trailing_zeros() as usize);
        rest &= rest.wrapping_sub(1);
        flag
    })
}

impl<B: Bus> Cpu<B> {
    /// A CPU whose registers hold public rubbish.
    pub(crate) fn new(memory: B) -> Self {
        let rubbish = |index: usize| Word::public(0x5a5a_5a5a_5a5a_5a00 + index as u64);
        Self {
            general: from_fn(rubbish),
            mmx: from_fn(rubbish),
            vectors: [from_fn(rubbish); 32],
            masks: from_fn(rubbish),
            flags: 0,
            flag_marks: [Mark::PUBLIC; FLAGS],
            stack: Vec::new(),
            memory,
            allowed: Cpuid::ALL,
            violation: None,
            reads: 0,
            writes: 0,
        }
    }

    /// Runs one instruction. Returns whether it branches.
    #[inline]
    pub(crate) fn execute(&mut self, op: &Decoded) -> Result<bool, Violation> {
        (self.reads, self.writes) = (0, 0);
        let mut branches = false;
        match op.unit {
            Unit::Scalar => branches = self.execute_scalar(op),
            Unit::Vex => self.execute_vector::<VEX_LANES>(op),
            Unit::Avx512 => self.execute_avx512(op),
        }
        if !self.allowed.contains(op.features) {
            self.fail(Violation::BeyondFeatures);
        }
        if op.reads & !self.reads != 0 || op.writes != self.writes {
            self.fail(Violation::Unfaithful);
        }
        self.violation.map_or(Ok(branches), Err)
    }

    /// This choice is made apart from that in `execute`. With four cases there, the compiler would
    /// jump through a table, which slows every instruction.
    #[inline(never)]
    fn execute_avx512(&mut self, op: &Decoded) {
        if op.has_mask_operand() {
            self.execute_mask(op);
        } else {
            self.execute_vector::<LANES>(op);
        }
    }

    /// What the NMI handler does to the registers.
    pub(crate) fn scrub(&mut self) {
        let stack_pointer = self.general[usize::from(RSP)];
        self.general = [Word::ZERO; 16];
        self.general[usize::from(RSP)] = stack_pointer;
        (self.flags, self.flag_marks) = (0, [Mark::PUBLIC; FLAGS]);
    }

    pub(crate) fn holds_a_secret(&self) -> bool {
        self.marked_registers() != 0 || !self.any_flag().is_public()
    }

    /// How many registers, or lanes of a vector register, are marked.
    pub(crate) fn marked_registers(&self) -> usize {
        let words = self
            .general
            .iter()
            .chain(&self.mmx)
            .chain(&self.masks)
            .chain(self.vectors.as_flattened());
        words.filter(|word| !word.mark.is_public()).count()
    }

    #[cold]
    pub(crate) fn fail(&mut self, violation: Violation) {
        self.violation.get_or_insert(violation);
    }

    #[inline]
    pub(crate) fn require_public(&mut self, mark: Mark, otherwise: Violation) {
        if !mark.is_public() {
            self.fail(otherwise);
        }
    }

    #[inline]
    pub(crate) fn register(&mut self, number: u8) -> Word {
        self.reads |= place::GENERAL << number;
        self.general[usize::from(number & 15)]
    }

    #[inline]
    pub(crate) fn set_register(&mut self, number: u8, word: Word) {
        if word.mark == Mark::MASTER && number != RAX {
            self.fail(Violation::MasterKeyExposed);
        }
        self.writes |= place::GENERAL << number;
        self.general[usize::from(number & 15)] = word;
    }

    #[inline]
    pub(crate) fn mask(&mut self, number: u8) -> Word {
        self.reads |= place::MASK << number;
        self.masks[usize::from(number & 7)]
    }

    fn set_mask(&mut self, number: u8, word: Word) {
        if word.mark == Mark::MASTER {
            self.fail(Violation::MasterKeyExposed);
        }
        self.writes |= place::MASK << number;
        self.masks[usize::from(number & 7)] = word;
    }

    #[inline(always)]
    pub(crate) fn vector(&mut self, number: u8) -> &[Word; LANES] {
        self.reads |= place::VECTOR << number;
        &self.vectors[usize::from(number & 31)]
    }

    #[inline(always)]
    pub(crate) fn vector_mut(&mut self, number: u8) -> &mut [Word; LANES] {
        self.writes |= place::VECTOR << number;
        &mut self.vectors[usize::from(number & 31)]
    }

    /// Gives a vector register its low `lanes`. The others become zero.
    #[inline(always)]
    pub(crate) fn set_vector(&mut self, number: u8, lanes: &[Word]) {
        let (low, high) = self.vector_mut(number).split_at_mut(lanes.len());
        low.copy_from_slice(lanes);
        high.fill(Word::ZERO);
    }

    pub(crate) fn push(&mut self, word: Word) {
        self.require_public(word.mark, Violation::UnsealedStore);
        self.move_stack_pointer(-8);
        self.writes |= place::MEMORY;
        self.stack.push(word);
    }

    pub(crate) fn pop(&mut self) -> Word {
        self.move_stack_pointer(8);
        self.reads |= place::MEMORY;
        let word = self.stack.pop().ok_or(Violation::BadReturn);
        self.or_fail(word)
    }

    fn move_stack_pointer(&mut self, by: i64) {
        let moved = self.register(RSP).map(|address| address.wrapping_add_signed(by));
        self.set_register(RSP, moved);
    }

    #[inline]
    pub(crate) fn or_fail<T: Default>(&mut self, result: Result<T, Violation>) -> T {
        result.unwrap_or_else(|violation| {
            self.fail(violation);
            T::default()
        })
    }

    /// The sum that a memory operand names.
    #[inline]
    pub(crate) fn effective_address(&mut self, op: &Decoded) -> Word {
        let mut sum = Word::public(op.displacement);
        for &(number, factor) in op.address.iter().flatten() {
            let add = |sum: u64, part: u64| sum.wrapping_add(part.wrapping_mul(factor.into()));
            sum = sum.with(self.register(number), add);
        }
        sum
    }

    #[inline]
    fn address(&mut self, op: &Decoded) -> u64 {
        let address = self.effective_address(op);
        self.require_public(address.mark, Violation::SecretAddress);
        address.value
    }

    #[inline]
    pub(crate) fn address_to_read(&mut self, op: &Decoded) -> u64 {
        self.reads |= place::MEMORY;
        self.address(op)
    }

    #[inline]
    pub(crate) fn address_to_write(&mut self, op: &Decoded) -> u64 {
        self.writes |= place::MEMORY;
        self.address(op)
    }

    #[inline]
    pub(crate) fn load_word(&mut self, op: &Decoded, address: u64, len: usize) -> Word {
        let word = self.memory.load(address, len);
        let word = self.or_fail(word);
        // A debug register can be read in no other way, and a key in RAM has no business in `rax`.
        if word.mark == Mark::MASTER && self.memory.is_debug_register(address) != op.loads_rax() {
            self.fail(Violation::MasterKeyExposed);
        }
        word
    }

    #[inline]
    pub(crate) fn store_word(&mut self, address: u64, len: usize, word: Word) {
        let stored = self.memory.store(address, len, word);
        self.or_fail(stored);
    }

    #[inline]
    fn load(&mut self, op: &Decoded, bits: u32, lanes: &mut [Word]) {
        let address = self.address_to_read(op);
        if let (64, Some(&top), true) =
            (bits, self.stack.last(), address == self.general[usize::from(RSP)].value)
        {
            lanes[0] = top;
            return;
        }
        for (lane, offset) in lanes.iter_mut().zip((0..u64::from(bits / 8)).step_by(8)) {
            *lane = self.load_word(op, address.wrapping_add(offset), bits.min(64) as usize / 8);
        }
    }

    fn store(&mut self, op: &Decoded, bits: u32, lanes: &[Word]) {
        let address = self.address_to_write(op);
        for (lane, offset) in lanes.iter().zip((0..u64::from(bits / 8)).step_by(8)) {
            self.store_word(address.wrapping_add(offset), bits.min(64) as usize / 8, *lane);
        }
    }

    /// Operand `index`, zero-extended, or its lowest lane.
    #[inline(always)]
    pub(crate) fn get(&mut self, op: &Decoded, index: usize) -> Word {
        match op.operands[index] {
            Operand::General(number) => self.register(number).low(op.bits[index]),
            Operand::Mmx(number) => {
                self.reads |= place::MMX << number;
                self.mmx[usize::from(number & 7)]
            }
            Operand::Mask(number) => self.mask(number).low(op.bits[index]),
            Operand::Immediate(value) => Word::public(value),
            Operand::None => Word::ZERO,
            Operand::Vector(_) | Operand::Memory => self.get_vector::<1>(op, index)[0],
        }
    }

    /// Writes operand `index`. A vector register's other lanes become zero.
    #[inline(always)]
    pub(crate) fn set(&mut self, op: &Decoded, index: usize, word: Word) {
        let bits = op.bits[index];
        let word = word.low(bits);
        match op.operands[index] {
            Operand::General(number) if bits >= 32 => self.set_register(number, word),
            Operand::General(number) => {
                let merged = self.register(number).with(word, |old, new| old >> bits << bits | new);
                self.set_register(number, merged);
            }
            Operand::Mmx(number) => {
                self.writes |= place::MMX << number;
                self.mmx[usize::from(number & 7)] = word;
            }
            Operand::Mask(number) => self.set_mask(number, word),
            Operand::Vector(number) => self.set_vector(number, &[word]),
            Operand::Memory => self.store(op, bits, &[word]),
            Operand::Immediate(_) | Operand::None => self.fail(Violation::UnknownInstruction),
        }
    }

    /// The low `N` lanes of operand `index`. Those past its width mean nothing.
    #[inline(always)]
    pub(crate) fn get_vector<const N: usize>(&mut self, op: &Decoded, index: usize) -> [Word; N] {
        let mut lanes = [Word::ZERO; N];
        match op.operands[index] {
            Operand::Vector(number) => lanes.copy_from_slice(&self.vector(number)[..N]),
            Operand::Memory => {
                self.load(op, op.bits[index], &mut lanes);
                if N > VEX_LANES && op.is_broadcast {
                    lanes = [lanes[0].repeated(op.bits[index]); N];
                }
            }
            _ => self.fail(Violation::UnknownInstruction),
        }
        lanes
    }

    /// The two sources. An instruction with one has zeros as the other.
    #[inline(always)]
    pub(crate) fn sources<const N: usize>(&mut self, op: &Decoded) -> ([Word; N], [Word; N]) {
        let has_two = matches!(op.operands[2], Operand::Vector(_) | Operand::Memory);
        (self.get_vector(op, 1), if has_two { self.get_vector(op, 2) } else { [Word::ZERO; N] })
    }

    /// Writes operand `index`. A register's lanes past the operand's width become zero.
    #[inline(always)]
    pub(crate) fn put_vector<const N: usize>(
        &mut self,
        op: &Decoded,
        index: usize,
        lanes: [Word; N],
    ) {
        match (op.operands[index], op.bits[index]) {
            // An arm for each width lets the compiler copy the lanes without a call.
            (Operand::Vector(number), 128) => self.set_vector(number, &lanes[..2]),
            (Operand::Vector(number), 256) => self.set_vector(number, &lanes[..4]),
            (Operand::Vector(number), _) => self.set_vector(number, &lanes),
            (Operand::Memory, bits) => self.store(op, bits, &lanes),
            _ => self.fail(Violation::UnknownInstruction),
        }
    }

    /// All flags, with the mark of those that the instruction reads.
    #[inline]
    pub(crate) fn get_flags(&self, op: &Decoded) -> Word {
        let marks = each_flag(op.flags_read).map(|flag| self.flag_marks[flag]);
        Word { value: self.flags.into(), mark: marks.fold(Mark::PUBLIC, Mark::join) }
    }

    /// Gives the flags that the instruction computes their `values` and `mark`, and clears those
    /// that it always clears. One that it leaves undefined may also keep its old secret.
    #[inline]
    pub(crate) fn set_flags(&mut self, op: &Decoded, values: u32, mark: Mark) {
        if mark == Mark::MASTER && op.flags_modified != 0 {
            self.fail(Violation::MasterKeyExposed);
        }
        self.flags = self.flags & !op.flags_modified | values & op.flags_computed;
        for flag in each_flag(op.flags_modified) {
            let old = self.flag_marks[flag];
            self.flag_marks[flag] = match 1 << flag {
                bit if op.flags_undefined & bit != 0 => old.join(mark),
                bit if op.flags_computed & bit != 0 => mark,
                _ => Mark::PUBLIC,
            };
        }
    }

    /// The mark of all flags together.
    pub(crate) fn any_flag(&self) -> Mark {
        self.flag_marks.into_iter().fold(Mark::PUBLIC, Mark::join)
    }
}
