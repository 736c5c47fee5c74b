//! Arithmetic on a register of signed 32-bit numbers.

use crate::asm::{Address, Asm, Gpr, Lanes, Mask, Packed, Vector, K};
use tinkey_registers::workspace::TILE_BYTES;
use tinkey_registers::Features;

/// The shuffle that copies each odd number to the even place below it.
pub(crate) const ODD_DOWN: usize = 0b11_11_01_01;
/// With AVX-512, this mask has the bits of the even places.
pub(super) const EVEN_PLACES: Mask = K[1];

/// How many numbers a row has.
pub(crate) fn width(asm: &Asm) -> usize {
    if asm.features() >= Features::Avx512 {
        16
    } else {
        8
    }
}

pub(crate) fn rows_in_tile(asm: &Asm) -> usize {
    TILE_BYTES / 4 / width(asm)
}

/// A claimed register. A method that takes `self` computes in place.
pub(crate) struct Row<'a> {
    pub(super) asm: &'a Asm,
    pub(crate) vector: Vector<'a>,
}

/// What a row can be combined with.
pub(crate) trait Term<'t> {
    fn packed(self, asm: &Asm) -> Packed<'t>;
}

impl<'t> Term<'t> for &'t Row<'_> {
    fn packed(self, _: &Asm) -> Packed<'t> {
        self.all().into()
    }
}

impl<'t> Term<'t> for Address {
    fn packed(self, _: &Asm) -> Packed<'t> {
        self.into()
    }
}

/// The same number in each place.
impl<'t> Term<'t> for i32 {
    fn packed(self, asm: &Asm) -> Packed<'t> {
        asm.numbers(|_| self).into()
    }
}

impl Asm {
    /// The address of a constant row, with `number(i)` in place i.
    pub(crate) fn numbers(&self, number: impl FnMut(usize) -> i32) -> Address {
        self.table(&(0..width(self)).map(number).collect::<Vec<_>>())
    }

    /// The address of constant `numbers`.
    pub(crate) fn table(&self, numbers: &[i32]) -> Address {
        let word = |&[low, high]: &[i32; 2]| u64::from(low as u32) | u64::from(high as u32) << 32;
        self.constant(&numbers.as_chunks().0.iter().map(word).collect::<Vec<_>>())
    }
}

/// Declares `self = self op other`, from the instruction for two lanes and that for four.
macro_rules! in_place {
    ($($(#[$doc:meta])* $name:ident = $narrow:ident | $wide:ident;)*) => {$(
        $(#[$doc])*
        pub(crate) fn $name<'t>(self, other: impl Term<'t>) -> Self {
            let (all, other) = (self.all(), other.packed(self.asm));
            match all.count() {
                4 => self.asm.$wide(all, all, other),
                _ => self.asm.$narrow(all, all, other),
            };
            self
        }
    )*};
}

impl<'a> Row<'a> {
    /// A row whose numbers are yet to be written.
    pub(crate) fn new(asm: &'a Asm) -> Self {
        Self { asm, vector: asm.vector() }
    }

    pub(crate) fn zeros(asm: &'a Asm) -> Self {
        let row = Self::new(asm);
        asm.xor_lanes(row.all(), row.all());
        row
    }

    /// The public numbers at `address`.
    pub(crate) fn load(asm: &'a Asm, address: Address) -> Self {
        let row = Self::new(asm);
        asm.load_lanes(row.all(), address);
        row
    }

    /// The public 16-bit numbers at `address`.
    pub(crate) fn load_short(asm: &'a Asm, address: Address) -> Self {
        let row = Self::new(asm);
        asm.vpmovsxwd(row.all(), address);
        row
    }

    /// The whole register.
    pub(crate) fn all(&self) -> Lanes<'_> {
        match width(self.asm) {
            16 => self.vector.zmm(),
            _ => self.vector.ymm(),
        }
    }

    /// Does not end the claim, for a row that a loop keeps in one register. `change` must compute in place.
    pub(crate) fn update(&mut self, change: impl FnOnce(Self) -> Self) {
        let alias = Self { asm: self.asm, vector: self.vector.alias() };
        let result = change(alias);
        assert!(result.vector.home() == self.vector.home(), "the row has left its register");
        std::mem::forget(result);
    }

    pub(crate) fn copy(&self) -> Self {
        let copy = Self::new(self.asm);
        match self.all().count() {
            4 => self.asm.vmovdqa64(copy.all(), self.all()),
            _ => self.asm.vmovdqa(copy.all(), self.all()),
        };
        copy
    }

    /// A new row, in which each four numbers are put in the `order` of `vpshufd`.
    pub(crate) fn shuffled(&self, order: usize) -> Self {
        let result = Self::new(self.asm);
        self.asm.vpshufd(result.all(), self.all(), order);
        result
    }

    /// A new row of the 64-bit products of the numbers in the even places.
    pub(crate) fn even_products<'t>(&self, other: impl Term<'t>) -> Self {
        let result = Self::new(self.asm);
        self.asm.vpmuldq(result.all(), self.all(), other.packed(self.asm));
        result
    }

    in_place! {
        plus = vpaddd | vpaddd;
        minus = vpsubd | vpsubd;
        /// The low 32 bits of the products.
        times = vpmulld | vpmulld;
        /// As [`Row::even_products`].
        times_even = vpmuldq | vpmuldq;
        /// The sums of 64-bit numbers.
        plus_long = vpaddq | vpaddq;
        and = vpand | vpandq;
        or = vpor | vporq;
        xor = vpxor | vpxorq;
        /// Each number has its own count, and one of 32 gives zero.
        shift_left_by = vpsllvd | vpsllvd;
        shift_right_by = vpsrlvd | vpsrlvd;
    }

    pub(crate) fn shift_left(self, bits: usize) -> Self {
        self.asm.vpslld(self.all(), self.all(), bits);
        self
    }

    /// Shifts zeros in.
    pub(crate) fn shift_right(self, bits: usize) -> Self {
        self.asm.vpsrld(self.all(), self.all(), bits);
        self
    }

    /// `number - self`.
    pub(crate) fn taken_from(self, number: i32) -> Self {
        self.xor(-1).plus(number + 1)
    }

    pub(crate) fn absolute(self) -> Self {
        self.asm.vpabsd(self.all(), self.all());
        self
    }

    /// All ones where a number is negative, and otherwise zero.
    pub(crate) fn where_negative(self) -> Self {
        self.asm.vpsrad(self.all(), self.all(), 31);
        self
    }

    /// All ones where a number is `bound` or more, and otherwise zero. Nothing may overflow.
    pub(crate) fn reaches(self, bound: i32) -> Self {
        self.taken_from(bound - 1).where_negative()
    }

    /// All ones where a number is not zero, and otherwise zero.
    pub(crate) fn where_not_zero(self) -> Self {
        let negated = self.copy().taken_from(0);
        self.or(&negated).where_negative()
    }

    /// `a + b` and `a - b`.
    pub(crate) fn sum_and_difference(a: Self, b: Self) -> [Self; 2] {
        let difference = Self::new(a.asm);
        a.asm.vpsubd(difference.all(), a.all(), b.all());
        [a.plus(&b), difference]
    }

    /// Puts the first number of each lane into `to` in turn, and runs `body` with it there.
    pub(crate) fn for_each_lane(&self, to: Gpr, mut body: impl FnMut()) {
        for lane in 0..self.all().count() {
            if lane == 0 {
                self.asm.vmovd_out(to.dword(), &self.vector);
            } else {
                let scratch = self.asm.vector();
                match self.all().count() {
                    4 => self.asm.vextracti32x4(scratch.xmm(), self.all(), lane),
                    _ => self.asm.vextracti128(&scratch, self.all(), lane),
                };
                self.asm.vmovd_out(to.dword(), &scratch);
            }
            body();
        }
    }

    /// The high halves of the 64-bit numbers of `even` and of `odd`, in those places.
    pub(crate) fn high_halves(even: Self, odd: Self) -> Self {
        let asm = even.asm;
        match odd.all().count() {
            4 => asm.vpshufd_masked(odd.all().only(EVEN_PLACES), even.all(), ODD_DOWN),
            _ => asm.vpshufd(even.all(), even.all(), ODD_DOWN).vpblendd(
                odd.all(),
                odd.all(),
                even.all(),
                0x55,
            ),
        };
        odd
    }

    /// A new row with number `from(i)` of `first` and `second`, side by side, in place i. Without
    /// AVX-512, no two of those may have the same place in their rows.
    pub(crate) fn select([first, second]: [&Self; 2], from: impl Fn(usize) -> usize) -> Self {
        let (asm, width) = (first.asm, width(first.asm));
        let result = Self::load(asm, asm.numbers(|place| from(place) as i32));
        let in_second = (0..width).map(from).filter(|&place| place >= width);
        let in_second = in_second.fold(0, |set, place| set | 1 << (place - width));
        if in_second == 0 {
            asm.vpermd(result.all(), result.all(), first.all());
        } else if width == 16 {
            asm.vpermi2d(result.all(), first.all(), second.all());
        } else {
            let both = Self::new(asm);
            asm.vpblendd(both.all(), first.all(), second.all(), in_second);
            asm.vpermd(result.all(), result.all(), both.all());
        }
        result
    }
}
