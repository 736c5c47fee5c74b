//! The innermost steps of every product: rows of a few limbs times one, and tiles of eight rows.

use crate::asm::{emit, Asm, Vector};
use crate::seal::WINDOW;

/// Where a limb is.
#[derive(Clone, Copy)]
pub(crate) enum Limb<'a> {
    /// A general register, or public memory.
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
    pub(crate) fn of(blocks: [&'a Vector<'a>; 4]) -> [Self; 8] {
        std::array::from_fn(|index| Self::Vector(blocks[index / 2], index % 2))
    }

    pub(crate) fn move_to(self, asm: &Asm, to: &str) {
        match self {
            Self::General(register) => emit!(asm, "mov {to}, {register}"),
            Self::Mmx(index) => emit!(asm, "movq {to}, mm{index}"),
            Self::Vector(vector, half) => vector.get(half, to),
        }
    }

    /// A general register with this limb: its own, or `scratch`.
    pub(crate) fn fetch(self, asm: &Asm, scratch: &'a str) -> &'a str {
        if let Self::General(register) = self {
            return register;
        }
        self.move_to(asm, scratch);
        scratch
    }
}

/// Writes row j of a tile, whose multiplier is in `rdx`, given j, a limb to add in, and a way to
/// retire the row's lowest limb.
pub(crate) trait Rows: FnMut(usize, Option<Limb<'_>>, &dyn Fn(&str)) {}
impl<F: FnMut(usize, Option<Limb<'_>>, &dyn Fn(&str))> Rows for F {}

pub(crate) fn clear_window(asm: &Asm) {
    WINDOW.iter().for_each(|limb| emit!(asm, "xor {limb}d, {limb}d"));
}

/// Puts a limb into an MMX register. Uses `rax`.
pub(crate) fn set_factor_limb(asm: &Asm, index: usize, limb: Limb<'_>) {
    let limb = limb.fetch(asm, "rax");
    emit!(asm, "movq mm{index}, {limb}");
}

/// Puts a tile into the MMX registers. Uses `rax`.
pub(crate) fn load_factor(asm: &Asm, blocks: &[Vector<'_>; 4]) {
    Limb::of(blocks.each_ref())
        .into_iter()
        .enumerate()
        .for_each(|(index, limb)| set_factor_limb(asm, index, limb));
}

/// `window + addends + multipliers factor`, with the factor in the MMX registers. The low tile
/// retires, and the high one is the new window.
pub(crate) fn rectangle(asm: &Asm) -> impl Rows + '_ {
    let mut window = WINDOW;
    move |_, addend: Option<Limb<'_>>, retire: &dyn Fn(&str)| {
        row(asm, &mut window, &Limb::mmx(), addend, retire)
    }
}

/// As [`rectangle`], for a tile on the diagonal of a². What the window held is lost.
///
/// With d the limbs of 2a, and c_j the top bit of limb j - 1, a² is the sum of each limb a_j times
/// the d below it and times a_j + c_j. `rcx` is -c_j, and the MMX registers end with the tile of d.
pub(crate) fn triangle(asm: &Asm) -> impl Rows + '_ {
    // Row j rotates j + 1 registers. Start in the order that ends as WINDOW.
    let mut window = WINDOW;
    (1..=8).rev().for_each(|width| window[..width].rotate_right(1));
    move |j: usize, addend: Option<Limb<'_>>, retire: &dyn Fn(&str)| {
        let top = window[j];
        emit!(asm, "mov {top}, rdx", "and {top}, rcx");
        emit!(
            asm,
            "lea rax, [rdx + rdx]",
            "sub rax, rcx",
            "movq mm{j}, rax",
            "mov rcx, rdx",
            "sar rcx, 63"
        );
        let mut factor = Limb::mmx();
        factor[j] = Limb::General("rdx");
        row(asm, &mut window[..=j], &factor[..=j], addend, retire);
    }
}

/// Finds, limb by limb, the m for which `window + m modulus` ends in a tile of zeros. Leaves m in
/// the MMX registers, and the sum's high tile in the window. `inverse` is -1 / modulus mod 2^64.
pub(crate) fn clear_lowest_tile(asm: &Asm, modulus: [Limb<'_>; 8], inverse: &str) {
    let mut window = WINDOW;
    for j in 0..8 {
        let lowest = window[0];
        emit!(asm, "mov rdx, {lowest}", "imul rdx, {inverse}", "movq mm{j}, rdx");
        row(asm, &mut window, &modulus, None, |_| ());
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
