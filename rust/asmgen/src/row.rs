//! The innermost step of every product: a few limbs times one.

use crate::asm::{emit, Asm, Vector};

/// Where a limb is.
#[derive(Clone, Copy)]
pub(crate) enum Limb<'a> {
    General(&'a str),
    Mmx(usize),
    /// A half of an XMM register.
    Vector(&'a Vector<'a>, usize),
}

impl<'a> Limb<'a> {
    /// The eight MMX registers.
    pub(crate) fn mmx() -> [Self; 8] {
        std::array::from_fn(Self::Mmx)
    }

    /// The limbs of an unsealed tile.
    pub(crate) fn of(blocks: &'a [Vector<'a>; 4]) -> [Self; 8] {
        std::array::from_fn(|index| Self::Vector(&blocks[index / 2], index % 2))
    }

    /// A general register with this limb: its own, or `scratch`.
    pub(crate) fn fetch(self, asm: &Asm, scratch: &'a str) -> &'a str {
        match self {
            Self::General(register) => return register,
            Self::Mmx(index) => emit!(asm, "movq {scratch}, mm{index}"),
            Self::Vector(vector, half) => vector.get(half, scratch),
        }
        scratch
    }
}

/// `window + addend + rdx factor`, with as many limbs of `factor` as of `window`.
///
/// The sum has one limb more, and cannot overflow that. The lowest goes to `retire`; the others
/// are the new window, whose registers move down one place. Low halves of products ride the carry
/// flag, and high halves the overflow flag. Uses `rax` and `rbx`.
pub(crate) fn row(
    asm: &Asm,
    window: &mut [&str],
    factor: &[Limb<'_>],
    addend: Option<Limb<'_>>,
    retire: impl Fn(&str),
) {
    let lowest = window[0];
    emit!(asm, "xor eax, eax");
    if let Some(addend) = addend {
        let addend = addend.fetch(asm, "rbx");
        emit!(asm, "adox {lowest}, {addend}");
    }
    for (index, limb) in factor.iter().enumerate() {
        let (limb, sum, next) = (limb.fetch(asm, "rax"), window[index], window.get(index + 1));
        // The top limb goes straight to the register that the lowest has left.
        let high = if next.is_none() && index > 0 { lowest } else { "rbx" };
        emit!(asm, "mulx {high}, rax, {limb}", "adcx {sum}, rax");
        if index == 0 {
            retire(lowest);
        }
        match next {
            Some(next) => emit!(asm, "adox {next}, {high}"),
            None if index == 0 => emit!(asm, "mov {lowest}, {high}"),
            None => {}
        }
    }
    emit!(asm, "mov eax, 0", "adcx {lowest}, rax", "adox {lowest}, rax");
    window.rotate_left(1);
}
