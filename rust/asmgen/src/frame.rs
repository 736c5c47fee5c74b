//! The public state in the workspace, which `rbp` points to.

use crate::asm::{at, emit, Address, Asm, Vector};
use std::mem::offset_of;
use tinkey_registers::layout::{Frame, Step, Workspace};

/// The address of a field of the frame.
macro_rules! field {
    ($($name:ident).+) => {
        $crate::frame::at_offset(std::mem::offset_of!(tinkey_registers::layout::Frame, $($name).+))
    };
}
pub(crate) use field;

pub(crate) fn at_offset(offset: usize) -> Address {
    at("rbp").plus(Workspace::FRAME + offset)
}

/// A public 64-bit variable.
#[derive(Clone, Copy)]
pub(crate) enum Local {
    /// The second argument of the function.
    Custody,
    /// The third argument of the function.
    Words,
    /// The count of an outer loop.
    Outer,
    /// The count of an inner loop.
    Inner,
    /// Where an outer loop reads next.
    Source,
    /// Where an outer loop writes next.
    Target,
    /// The tile that a stream reads as s.
    S,
    /// The tile that a stream reads and writes as t.
    T,
}

impl std::fmt::Display for Local {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "qword ptr {}", at_offset(offset_of!(Frame, locals) + 8 * *self as usize))
    }
}

/// An operand of the running step.
#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Out,
    A,
    B,
    C,
    /// The low half of `extra`.
    Extra,
}

impl Asm {
    /// Points `register` at an operand.
    pub(crate) fn point(&self, register: &str, operand: Operand) {
        let offset = field!(step).plus(match operand {
            Operand::Out => offset_of!(Step, out),
            Operand::A => offset_of!(Step, a),
            Operand::B => offset_of!(Step, b),
            Operand::C => offset_of!(Step, c),
            Operand::Extra => offset_of!(Step, extra),
        });
        emit!(self, "movzx {register}, word ptr {offset}", "add {register}, rbp");
    }

    /// Sets `counter` to the width of the step's operands. Uses `rax`.
    pub(crate) fn count_tiles(&self, counter: Local) {
        let tiles = field!(step.tiles);
        emit!(self, "movzx eax, word ptr {tiles}", "mov {counter}, rax");
    }

    /// Runs `body` for each tile of the step's operands.
    pub(crate) fn for_each_tile(&self, body: impl FnOnce()) {
        self.count_tiles(Local::Inner);
        self.repeat(Local::Inner, body);
    }

    /// Stores 1 at `verdict` if `value` is zero, else 0. Uses `rax`.
    pub(crate) fn declassify_is_zero(&self, value: &Vector<'_>, verdict: &Address) {
        emit!(
            self,
            "xor eax, eax",
            "vptest {value}, {value}",
            "setz al",
            "mov dword ptr {verdict}, eax"
        );
    }
}
