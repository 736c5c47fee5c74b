//! The instructions on general and MMX registers. Which flags each touches comes from iced-x86.

use crate::bus::Bus;
use crate::cpu::Cpu;
use crate::instruction::{Decoded, Operand, RAX, RDX};
use crate::mark::{Mark, Word};
use crate::Violation;
use iced_x86::{ConditionCode, Mnemonic::*, RflagsBits};

const CF: u32 = RflagsBits::CF;
const OF: u32 = RflagsBits::OF;
const SF: u32 = RflagsBits::SF;
const ZF: u32 = RflagsBits::ZF;

pub(crate) fn flag(bit: u32, is_set: bool) -> u32 {
    bit * u32::from(is_set)
}

fn signed(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// The flags that describe a result. The parity and auxiliary flags have marks but no values, as
/// nothing that reads them is known.
fn sign_and_zero(result: u64, bits: u32) -> u32 {
    flag(SF, signed(result, bits) < 0) | flag(ZF, signed(result, bits) == 0)
}

impl<B: Bus> Cpu<B> {
    /// Returns whether the instruction branches.
    #[inline]
    pub(crate) fn execute_scalar(&mut self, op: &Decoded) -> bool {
        let bits = op.bits[0];
        let result = match op.mnemonic {
            Mov | Movzx | Movq => self.get(op, 1),
            Movsx | Movsxd => self.get(op, 1).map(|value| signed(value, op.bits[1]) as u64),
            Lea => self.effective_address(op),
            Xchg => {
                let (a, b) = (self.get(op, 0), self.get(op, 1));
                self.set(op, 1, a);
                b
            }
            Pop => self.pop(),
            Rdrand => {
                let number = self.memory.random();
                let number = self.or_fail(number);
                self.set_flags(op, flag(CF, number.is_some()), Mark::PUBLIC);
                // What it leaves after a failure is up to the CPU, and may well look random.
                Word { value: number.unwrap_or(op.iced.ip()), mark: Mark::SECRET }
            }

            Adcx | Adox => {
                let (a, b, flags) = (self.get(op, 0), self.get(op, 1), self.get_flags(op));
                let carry = self.flags & op.flags_read != 0;
                let sum = u128::from(a.value) + u128::from(b.value) + u128::from(carry);
                let mark = a.mark.join(b.mark).join(flags.mark);
                self.set_flags(op, flag(CF | OF, sum >> bits != 0), mark);
                Word { value: sum as u64, mark }
            }
            Xor | Sub | Pxor if op.same(0, 1) => self.logic(op, Word::ZERO),
            Add | Adc | Sub | Sbb => self.binary(op, |cpu, a, b| cpu.sum(op, a, b)),
            Inc | Dec => self.binary(op, |cpu, a, _| cpu.sum(op, a, Word::public(1))),
            Neg => self.binary(op, |cpu, a, _| cpu.sum(op, Word::ZERO, a)),
            Mulx => {
                let factors = (self.register(RDX).low(bits), self.get(op, 2));
                let [low, high] = product(factors, bits);
                self.set(op, 1, low);
                high
            }
            Imul if op.operands[1] != Operand::None => {
                let first = usize::from(op.operands[2] != Operand::None);
                let (a, b) = (self.get(op, first), self.get(op, first + 1));
                let exact = i128::from(signed(a.value, bits)) * i128::from(signed(b.value, bits));
                let result = a.with(b, u64::wrapping_mul);
                let overflows = exact != signed(result.value, bits).into();
                self.set_flags(op, flag(CF | OF, overflows), result.mark);
                result
            }

            Xor | Pxor => self.binary(op, |cpu, a, b| cpu.logic(op, a.xor(b))),
            And | Pand => self.binary(op, |cpu, a, b| cpu.logic(op, a.with(b, |a, b| a & b))),
            Or | Por => self.binary(op, |cpu, a, b| cpu.logic(op, a.with(b, |a, b| a | b))),
            Paddq => self.binary(op, |_, a, b| a.with(b, u64::wrapping_add)),
            Psllq => {
                self.binary(op, |_, a, by| a.with(by, |a, by| a.unbounded_shl(by.min(64) as u32)))
            }
            Not => self.get(op, 0).map(|value| !value),
            Bswap => self.get(op, 0).map(|value| value.swap_bytes() >> (64 - bits)),
            Andn => {
                let result = self.get(op, 1).with(self.get(op, 2), |a, b| !a & b);
                self.logic(op, result)
            }
            Bzhi => {
                let (a, index) = (self.get(op, 1), self.get(op, 2));
                let kept = u32::from(index.value as u8);
                let result = a.low(kept).with(index, |low, _| low);
                let flags = sign_and_zero(result.value, bits) | flag(CF, kept >= bits);
                self.set_flags(op, flags, result.mark);
                result
            }
            Shl | Shr | Sar | Rol | Ror => self.shift(op, 0, 1),
            Shld | Shrd => self.shift(op, 0, 2),
            Shlx | Shrx | Sarx | Rorx => self.shift(op, 1, 2),

            Seta | Setae | Setb | Setbe | Sete | Setne | Sets | Setns | Seto | Setno | Setl
            | Setle | Setg | Setge => self.condition(op),
            Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovne | Cmovs | Cmovns | Cmovo | Cmovno
            | Cmovl | Cmovle | Cmovg | Cmovge => {
                let (old, new, holds) = (self.get(op, 0), self.get(op, 1), self.condition(op));
                let chosen = old.with(new, |old, new| if holds.value == 1 { new } else { old });
                chosen.depending_on(holds.mark)
            }
            _ => return self.execute_without_result(op),
        };
        self.set(op, 0, result);
        false
    }

    /// The instructions that do not write their first operand.
    fn execute_without_result(&mut self, op: &Decoded) -> bool {
        match op.mnemonic {
            Jmp if op.target.is_some() => return true,
            Ja | Jae | Jb | Jbe | Je | Jne | Js | Jns | Jo | Jno | Jl | Jle | Jg | Jge => {
                let holds = self.condition(op);
                self.require_public(holds.mark, Violation::SecretBranch);
                return holds.value == 1;
            }
            Ret if op.operands[0] == Operand::None => {
                self.pop();
                return true;
            }
            Push if op.bits[0] == 64 => {
                let word = self.get(op, 0);
                self.push(word);
            }
            Cmp => _ = self.binary(op, |cpu, a, b| cpu.sum(op, a, b)),
            Test => _ = self.binary(op, |cpu, a, b| cpu.logic(op, a.with(b, |a, b| a & b))),
            // With a register as the index, the form on memory reaches past its operand.
            Bt if op.operands[0] != Operand::Memory => {
                let bit = |value: u64, index: u64| value >> (index % u64::from(op.bits[0])) & 1;
                let bit = self.binary(op, |_, value, index| value.with(index, bit));
                self.set_flags(op, flag(CF, bit.value == 1), bit.mark);
            }
            Mul if op.bits[0] == 64 => {
                let [low, high] = product((self.register(RAX), self.get(op, 0)), 64);
                self.set_register(RAX, low);
                self.set_register(RDX, high);
                self.set_flags(op, flag(CF | OF, high.value != 0), high.mark);
            }
            Div | Idiv => {
                for operand in [self.register(RAX), self.register(RDX), self.get(op, 0)] {
                    self.require_public(operand.mark, Violation::VariableTime);
                }
                self.fail(Violation::UnknownInstruction);
            }
            Clc => self.set_flags(op, 0, Mark::PUBLIC),
            Nop | Emms | Endbr64 => {}
            _ => self.fail(Violation::UnknownInstruction),
        }
        false
    }

    #[inline]
    fn binary(&mut self, op: &Decoded, then: impl FnOnce(&mut Self, Word, Word) -> Word) -> Word {
        let (a, b) = (self.get(op, 0), self.get(op, 1).low(op.bits[0]));
        then(self, a, b)
    }

    #[inline]
    fn logic(&mut self, op: &Decoded, result: Word) -> Word {
        let flags = sign_and_zero(result.value, op.bits[0]);
        self.set_flags(op, flags, result.mark.join(Mark::PUBLIC));
        result
    }

    /// `a ± b`, with the carry if the instruction reads it.
    fn sum(&mut self, op: &Decoded, a: Word, b: Word) -> Word {
        let bits = op.bits[0];
        let sign = if matches!(op.mnemonic, Add | Adc | Inc) { 1 } else { -1 };
        let carry = i128::from(self.flags & op.flags_read != 0);
        let unsigned = i128::from(a.value) + sign * (i128::from(b.value) + carry);
        let exact =
            i128::from(signed(a.value, bits)) + sign * (i128::from(signed(b.value, bits)) + carry);
        let (value, mark) = (unsigned as u64, a.mark.join(b.mark).join(self.get_flags(op).mark));
        let overflows = exact != signed(value, bits).into();
        let flags = flag(CF, unsigned >> bits != 0) | flag(OF, overflows);
        self.set_flags(op, flags | sign_and_zero(value, bits), mark);
        Word { value, mark }
    }

    /// Shifts or rotates operand `source` by operand `count`.
    fn shift(&mut self, op: &Decoded, source: usize, count: usize) -> Word {
        let bits = op.bits[0];
        if bits < 32 {
            self.fail(Violation::UnknownInstruction);
        }
        let (a, by) = (self.get(op, source), self.get(op, count));
        let fill = match op.mnemonic {
            Shld | Shrd => self.get(op, 1),
            Rol | Ror | Rorx => a,
            Sar | Sarx => a.map(|value| (signed(value, bits) >> 63) as u64).low(bits),
            _ => Word::ZERO,
        };
        let places = by.value as u32 % bits;
        let (value, carry) = if matches!(op.mnemonic, Shl | Shlx | Shld | Rol) {
            let both = u128::from(a.value) << bits | u128::from(fill.value);
            (both << places >> bits, u128::from(a.value) << places >> bits)
        } else {
            let both = u128::from(fill.value) << bits | u128::from(a.value);
            (both >> places, both << 1 >> places)
        };
        let result = Word { value: value as u64, mark: a.mark.join(fill.mark).join(by.mark) };
        let sign_changed = signed(a.value ^ result.value, bits) < 0;
        let flags =
            sign_and_zero(result.value, bits) | flag(CF, carry & 1 == 1) | flag(OF, sign_changed);
        // A count of zero leaves the flags as they were.
        let may_be_zero = places == 0 || !by.mark.is_public();
        let kept = if may_be_zero { self.any_flag() } else { Mark::PUBLIC };
        self.set_flags(op, if places == 0 { self.flags } else { flags }, result.mark.join(kept));
        result
    }

    /// 1 if the instruction's condition holds, else 0.
    fn condition(&mut self, op: &Decoded) -> Word {
        let [carry, overflow, sign, zero] = [CF, OF, SF, ZF].map(|bit| self.flags & bit != 0);
        let holds = match op.iced.condition_code() {
            ConditionCode::o => overflow,
            ConditionCode::no => !overflow,
            ConditionCode::b => carry,
            ConditionCode::ae => !carry,
            ConditionCode::e => zero,
            ConditionCode::ne => !zero,
            ConditionCode::be => carry || zero,
            ConditionCode::a => !carry && !zero,
            ConditionCode::s => sign,
            ConditionCode::ns => !sign,
            ConditionCode::l => sign != overflow,
            ConditionCode::ge => sign == overflow,
            ConditionCode::le => zero || sign != overflow,
            ConditionCode::g => !zero && sign == overflow,
            other => unreachable!("no known instruction has the condition {other:?}"),
        };
        self.get_flags(op).map(|_| holds.into())
    }
}

/// The low and the high half.
#[inline]
fn product((a, b): (Word, Word), bits: u32) -> [Word; 2] {
    let (product, mark) = (u128::from(a.value) * u128::from(b.value), a.mark.join(b.mark));
    [Word { value: product as u64, mark }, Word { value: (product >> bits) as u64, mark }]
}
