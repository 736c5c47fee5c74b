//! The workspace's control block: the public state of a slice, and the operands of its step.

use crate::asm::{at, Address, Asm, Gpr, Label, Place, Vector, RAX, RBP, RCX};
use std::mem::offset_of;
use tinkey_core::curve::Curve;
use tinkey_registers::step::{Operand, POLYNOMIAL};
use tinkey_registers::workspace::{Control, Workspace, FAR_UNIT};

/// Points to the workspace.
pub(crate) const WORKSPACE: Gpr = RBP;

/// The address of a field of the control block.
macro_rules! field {
    ($($name:ident).+) => {
        at(WORKSPACE).plus(Workspace::CONTROL + offset_of!(Control, $($name).+))
    };
}

pub(crate) const FRESH: Address = field!(fresh);
pub(crate) const COUNT: Address = field!(count);
pub(crate) const COUNTER: Address = field!(counter);
pub(crate) const COUNTER_AT_EXIT: Address = field!(counter_at_exit);
pub(crate) const NEXT: Address = field!(cursor.next);
pub(crate) const LEFT: Address = field!(cursor.left);
pub(crate) const END: Address = field!(cursor.end);
pub(crate) const STEP: Address = field!(step);
pub(crate) const KEY_IS_RIGHT: Place = field!(key_is_right).dword();
pub(crate) const VERDICT: Place = field!(verdict).dword();
pub(crate) const REFUSED: Place = field!(refused).dword();
pub(crate) const PARITY: Address = field!(parity);
pub(crate) const PARITY_STATE: Place = field!(parity.state).qword();
const USES_AVX512: Place = field!(uses_avx512).dword();

/// The public 64-bit variables. General registers are better spent on secrets, which have nowhere
/// else to go.
pub(crate) mod local {
    use super::{at, offset_of, Control, Place, Workspace, WORKSPACE};

    const fn local(index: usize) -> Place {
        field!(locals).plus(8 * index).qword()
    }

    /// The second argument of the function.
    pub(crate) const CUSTODY: Place = local(0);
    /// The third argument of the function.
    pub(crate) const WORDS: Place = local(1);
    /// The count of an outer loop.
    pub(crate) const OUTER: Place = local(2);
    /// The count of an inner loop.
    pub(crate) const INNER: Place = local(3);
    /// Where an outer loop reads next.
    pub(crate) const SOURCE: Place = local(4);
    /// Where an outer loop writes next.
    pub(crate) const TARGET: Place = local(5);
    /// The tile that a stream reads as s.
    pub(crate) const S: Place = local(6);
    /// The tile that a stream reads and writes as t.
    pub(crate) const T: Place = local(7);
}

/// The value of an operand of the running step.
pub(crate) fn value(operand: Operand) -> Place {
    let address = STEP.plus(operand.offset());
    match operand.bytes() {
        1 => address.byte(),
        2 => address.word(),
        4 => address.dword(),
        bytes => unreachable!("no operand has {bytes} bytes"),
    }
}

/// Runs `body` for the curve that `operand` names. A curve that is not `served` is refused.
pub(crate) fn switch_on_curve(
    asm: &Asm,
    operand: Operand,
    is_served: impl Fn(Curve) -> bool,
    body: impl Fn(Curve),
) {
    let curves = Curve::ALL.into_iter().filter(|&curve| is_served(curve));
    asm.switch(value(operand), curves, |curve| (curve as usize, format!("{curve:?}")), body);
}

impl Asm {
    /// Points `register` at an operand of the running step, and returns that address.
    pub(crate) fn point(&self, register: Gpr, operand: Operand) -> Address {
        self.movzx(register, value(operand)).add(register, WORKSPACE);
        at(register)
    }

    /// As [`Asm::point`], for a far operand.
    pub(crate) fn point_far(&self, register: Gpr, operand: Operand) -> Address {
        self.movzx(register, value(operand)).shl(register, FAR_UNIT.ilog2() as usize);
        self.add(register, WORKSPACE);
        at(register)
    }

    /// Sets `counter` to the value of an operand. Uses `rax`.
    pub(crate) fn count(&self, counter: Place, operand: Operand) {
        self.movzx(RAX.dword(), value(operand)).mov(counter, RAX);
    }

    /// Sets `register` to the tiles of as many polynomials as `operand` says.
    pub(crate) fn count_tiles(&self, register: Gpr, operand: Operand) -> &Self {
        self.movzx(register, value(operand)).imul_by(register, register, POLYNOMIAL)
    }

    /// Runs `body` as many times as `operand` says. Uses `rax`, and the inner loop's count.
    pub(crate) fn for_each(&self, operand: Operand, body: impl FnOnce()) {
        self.count(local::INNER, operand);
        self.repeat(local::INNER, body);
    }

    /// Jumps to `target` unless steps may use AVX-512. Uses `rcx`.
    pub(crate) fn jump_unless_avx512(&self, target: &Label) {
        // x & (x - 1) is zero if x has fewer than two bits set.
        self.mov(RCX.dword(), USES_AVX512).sub(RCX.dword(), 1);
        self.test(USES_AVX512, RCX.dword()).je(target);
    }

    /// Stores 1 at `verdict` if `value` is zero, else 0. Uses `rax`.
    pub(crate) fn declassify_is_zero(&self, value: &Vector<'_>, verdict: Place) {
        self.clear(RAX).vptest(value, value).setz(RAX.byte()).mov(verdict, RAX.dword());
    }
}
