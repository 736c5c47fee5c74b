//! The innermost steps of every product: rows of a few limbs times one, and tiles of eight rows.

use crate::asm::{emit, Asm, Vector};
use crate::seal::WINDOW;

/// The tile that rows multiply by. A move from an MMX register can cost as much as the
/// multiplication, so every general register that rows leave free holds a limb.
pub(crate) const FACTOR: [Limb<'_>; 8] = {
    use Limb::{General, Mmx};
    [Mmx(0), Mmx(1), Mmx(2), Mmx(3), Mmx(4), General("rsi"), General("rdi"), General("rcx")]
};
/// Between tiles: -1 / modulus mod 2^64.
pub(crate) const INVERSE: &str = "mm6";
/// Between tiles: minus a carry.
pub(crate) const CARRY: &str = "mm7";

/// How many instructions of keystream go beside each multiplication.
const BESIDE_EACH_PRODUCT: usize = 3;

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
/// retire the row's lowest limb. Call it within a [`run`].
pub(crate) trait Rows: FnMut(usize, Option<Limb<'_>>, &dyn Fn(&str)) {}
impl<F: FnMut(usize, Option<Limb<'_>>, &dyn Fn(&str))> Rows for F {}

/// Writes a run of [`Rows`], which borrow `rbp` for a limb. So `body` must not touch the frame.
pub(crate) fn run(asm: &Asm, body: impl FnOnce()) {
    body();
    if asm.rbp_is_lent.replace(false) {
        emit!(asm, "mov rbp, qword ptr [rsp]");
    }
}

/// Keeps `limb` in `rbp` for the rest of this [`run`], whose rows must all name the same one.
fn borrow_rbp(asm: &Asm, limb: &mut Limb<'_>) {
    if !asm.rbp_is_lent.replace(true) {
        limb.move_to(asm, "rbp");
    }
    *limb = Limb::General("rbp");
}

pub(crate) fn clear_window(asm: &Asm) {
    WINDOW.iter().for_each(|limb| emit!(asm, "xor {limb}d, {limb}d"));
}

pub(crate) fn clear_carry(asm: &Asm) {
    emit!(asm, "pxor {CARRY}, {CARRY}");
}

/// Applies `adc` or the like to a limb of the window and `operand`. Uses `rax`.
pub(crate) fn apply(asm: &Asm, operation: &str, index: usize, operand: Limb<'_>) {
    let (limb, operand) = (WINDOW[index], operand.fetch(asm, "rax"));
    emit!(asm, "{operation} {limb}, {operand}");
}

/// Sets a limb of [`FACTOR`]. Uses `rax`.
pub(crate) fn set_factor_limb(asm: &Asm, index: usize, limb: Limb<'_>) {
    if let Limb::General(register) = FACTOR[index] {
        return limb.move_to(asm, register);
    }
    let limb = limb.fetch(asm, "rax");
    emit!(asm, "movq mm{index}, {limb}");
}

/// `window + addends + multipliers factor`. The low tile retires, and the high one is the new window.
pub(crate) fn rectangle(asm: &Asm) -> impl Rows + '_ {
    let mut window = WINDOW;
    move |_, addend: Option<Limb<'_>>, retire: &dyn Fn(&str)| {
        let mut factor = FACTOR;
        borrow_rbp(asm, &mut factor[0]);
        row(asm, &mut window, &factor, addend, retire)
    }
}

/// As [`rectangle`], for a tile on the diagonal of a². What the window held is lost.
///
/// With d the limbs of 2a, and c_j the top bit of limb j - 1, a² is the sum of each limb a_j times
/// the d below it and times a_j + c_j. [`CARRY`] is -c_j between tiles, and the factor ends as the
/// tile of d.
pub(crate) fn triangle(asm: &Asm) -> impl Rows + '_ {
    // Row j rotates j + 1 registers. Start in the order that ends as WINDOW.
    let mut window = WINDOW;
    (1..=8).rev().for_each(|width| window[..width].rotate_right(1));
    // Only the last row needs this register.
    let carry = window[7];
    move |j: usize, addend: Option<Limb<'_>>, retire: &dyn Fn(&str)| {
        if j == 0 {
            emit!(asm, "movq {carry}, {CARRY}");
        }
        emit!(asm, "lea rax, [rdx + rdx]", "sub rax, {carry}");
        set_factor_limb(asm, j, Limb::General("rax"));
        match window[j] {
            top if j < 7 => emit!(
                asm,
                "mov {top}, rdx",
                "and {top}, {carry}",
                "mov {carry}, rdx",
                "sar {carry}, 63"
            ),
            top => emit!(asm, "and {top}, rdx", "mov rax, rdx", "sar rax, 63", "movq {CARRY}, rax"),
        }
        let mut factor = FACTOR;
        factor[j] = Limb::General("rdx");
        if j > 0 {
            borrow_rbp(asm, &mut factor[0]);
        }
        row(asm, &mut window[..=j], &factor[..=j], addend, retire);
    }
}

/// Finds, limb by limb, the m for which `window + addends + m modulus` ends in a tile of zeros.
/// These rows set `rdx` themselves. They leave m as the factor, and the high tile in the window.
pub(crate) fn reduction<'a>(asm: &'a Asm, modulus: [Limb<'a>; 8]) -> impl Rows + 'a {
    // Until their limbs of m are known, the factor's general registers hold other things.
    let (inverse, borrowed) = ("rcx", [6, 5]);
    emit!(asm, "movq {inverse}, {INVERSE}");
    borrowed.iter().zip(modulus).for_each(|(&place, limb)| set_factor_limb(asm, place, limb));
    let mut window = WINDOW;
    move |j: usize, addend: Option<Limb<'_>>, _: &dyn Fn(&str)| {
        let (lowest, addend) = (window[0], addend.map(|limb| limb.fetch(asm, "rbx")));
        match addend {
            Some(addend) => emit!(asm, "lea rdx, [{lowest} + {addend}]"),
            None => emit!(asm, "mov rdx, {lowest}"),
        }
        emit!(asm, "imul rdx, {inverse}");
        let mut modulus = modulus;
        borrow_rbp(asm, &mut modulus[2]);
        for (limb, place) in modulus.iter_mut().zip(borrowed).filter(|(_, place)| j <= *place) {
            *limb = FACTOR[place];
        }
        row(asm, &mut window, &modulus, addend.map(Limb::General), |_| ());
        set_factor_limb(asm, j, Limb::General("rdx"));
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
        asm.release(BESIDE_EACH_PRODUCT);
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
