//! Prime fields of four or six limbs. The accumulator is the low end of the window.

use super::{number, wide, Field, Value};
use crate::asm::{emit, Address, Asm};
use crate::row::{row, Limb};
use crate::seal::WINDOW;
use num_bigint::BigUint;
use tinkey_core::curve::Curve;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Montgomery form, below the prime.
    Montgomery,
    /// The same, with the reduction that the shape of P-256's prime allows.
    P256,
    /// Any four limbs of the right class modulo 2^255 - 19, where 2^256 is 38.
    Folded,
}

pub(crate) struct Prime<'a> {
    asm: &'a Asm,
    prime: BigUint,
    form: Form,
    accumulator: &'static [&'static str],
    /// The other general registers, apart from the multiplier's `rax`, `rbx` and `rdx`.
    spare: Vec<&'static str>,
}

impl<'a> Prime<'a> {
    pub(crate) fn new(asm: &'a Asm, prime: &[u8]) -> Self {
        let form = match prime {
            _ if prime == Curve::P256.parameters().field_size => Form::P256,
            _ if prime == Curve::X25519.parameters().field_size => Form::Folded,
            _ => Form::Montgomery,
        };
        let (accumulator, rest) = WINDOW.split_at(prime.len() / 8);
        Self {
            asm,
            prime: number(prime),
            form,
            accumulator,
            spare: [rest, &["rcx", "rsi", "rdi"]].concat(),
        }
    }

    /// The limbs of a number as it is.
    pub(crate) fn limbs(&self, number: &BigUint) -> Vec<u64> {
        let mut limbs = number.to_u64_digits();
        limbs.resize(self.accumulator.len(), 0);
        limbs
    }

    /// A constant that is not taken to the field's form.
    pub(crate) fn plain(&self, number: &BigUint) -> Value<'static> {
        Value::Public {
            address: self.asm.constant(&self.limbs(number)),
            lanes: self.accumulator.len() / 2,
        }
    }

    /// Shifts the accumulator right, as a plain number.
    pub(crate) fn shift_right(&self, bits: usize) {
        for (index, limb) in self.accumulator.iter().enumerate() {
            match self.accumulator.get(index + 1) {
                Some(above) => emit!(self.asm, "shrd {limb}, {above}, {bits}"),
                None => emit!(self.asm, "shr {limb}, {bits}"),
            }
        }
    }

    fn prime_limb(&self, index: usize) -> Address {
        self.asm.constant(&self.limbs(&self.prime)).plus(8 * index)
    }

    /// As many registers as the accumulator has, other than `rax` and `rbx`.
    fn temporaries(&self) -> Vec<&'static str> {
        self.spare.iter().copied().chain(["rdx"]).take(self.accumulator.len()).collect()
    }

    /// Adds or subtracts `value`, and leaves minus the carry in `rbx`.
    fn chain(&self, [first, rest]: [&str; 2], value: &Value<'_>) {
        let step = |index: usize, limb: Limb<'_>| {
            let (operation, sum) = (if index == 0 { first } else { rest }, self.accumulator[index]);
            let limb = limb.fetch(self.asm, "rax");
            emit!(self.asm, "{operation} {sum}, {limb}");
        };
        match value {
            Value::Accumulator => self
                .accumulator
                .iter()
                .enumerate()
                .for_each(|(index, limb)| step(index, Limb::General(limb))),
            _ => value.each_limb(self.asm, step),
        }
        emit!(self.asm, "sbb rbx, rbx");
    }

    /// The accumulator = `number` less the prime, unless that is negative. `rbx` is minus the
    /// number's carry bit.
    fn reduce_once(&self, number: &[&str]) {
        let in_place = number == self.accumulator;
        let difference = if in_place { self.temporaries() } else { self.accumulator.to_vec() };
        for (index, (difference, limb)) in difference.iter().zip(number).enumerate() {
            let (operation, prime) =
                (if index == 0 { "sub" } else { "sbb" }, self.prime_limb(index));
            emit!(self.asm, "mov {difference}, {limb}", "{operation} {difference}, {prime}");
        }
        emit!(self.asm, "sbb rbx, 0");
        let (choose, other) =
            if in_place { ("cmovnc", &difference[..]) } else { ("cmovc", number) };
        self.accumulator
            .iter()
            .zip(other)
            .for_each(|(limb, other)| emit!(self.asm, "{choose} {limb}, {other}"));
    }

    /// Adds or subtracts the small `rbx` in [`Form::Folded`]. Should that wrap around, the lowest
    /// limb has room for another 38.
    fn fold(&self, [first, rest]: [&str; 2], number: &[&str]) {
        let lowest = number[0];
        emit!(self.asm, "{first} {lowest}, rbx");
        number[1..].iter().for_each(|limb| emit!(self.asm, "{rest} {limb}, 0"));
        emit!(self.asm, "sbb rbx, rbx", "and ebx, 38", "{first} {lowest}, rbx");
    }

    /// Reduces the eight limbs of [`wide::PRODUCT`] into the accumulator.
    fn reduce_wide(&self) {
        let (asm, (low, high)) = (self.asm, wide::PRODUCT.split_at(4));
        if self.form == Form::Folded {
            emit!(asm, "mov edx, 38", "xor eax, eax");
            for (index, (sum, limb)) in low.iter().zip(high).enumerate() {
                emit!(asm, "mulx rbx, rax, {limb}", "adcx {sum}, rax");
                low.get(index + 1).inspect(|next| emit!(asm, "adox {next}, rbx"));
            }
            emit!(asm, "mov eax, 0", "adcx rbx, rax", "adox rbx, rax", "imul rbx, rdx");
            self.fold(ADD, low);
            self.accumulator.iter().zip(low).for_each(|(to, from)| emit!(asm, "mov {to}, {from}"));
            return;
        }
        // The prime is -1 + 2^96 + top 2^192, so the multiple that clears a limb is that limb.
        let (top, product) = (self.prime_limb(3), self.accumulator[0]);
        for round in 0..4 {
            let [t0, t1, t2, t3] = std::array::from_fn(|index| low[(round + index) % 4]);
            emit!(
                asm,
                "mov rdx, {t0}",
                "mulx {t0}, {product}, {top}",
                "mov rax, rdx",
                "shl rax, 32",
                "shr rdx, 32"
            );
            emit!(asm, "add {t1}, rax", "adc {t2}, rdx", "adc {t3}, {product}", "adc {t0}, 0");
        }
        for (index, (low, high)) in low.iter().zip(high).enumerate() {
            let operation = ADD[index.min(1)];
            emit!(asm, "{operation} {low}, {high}");
        }
        emit!(asm, "sbb rbx, rbx");
        self.reduce_once(low);
    }

    /// The Montgomery product for any prime: rows of the product and of the reduction take turns.
    /// Without a `multiplier`, the square.
    fn interleaved(&self, multiplier: Option<&Value<'_>>) {
        let (asm, count) = (self.asm, self.accumulator.len());
        let (carry, lowest, room) = (self.spare[0], self.spare[1], &self.spare[2..]);
        let park = |(index, limb): (usize, &&str)| {
            let (instruction, place, parked) = match room.get(index) {
                Some(register) => ("mov", register.to_string(), Limb::General(register)),
                None => ("movq", format!("mm{index}"), Limb::Mmx(index)),
            };
            emit!(asm, "{instruction} {place}, {limb}", "xor {limb}d, {limb}d");
            parked
        };
        let factor: Vec<_> = self.accumulator.iter().enumerate().map(park).collect();
        let prime: Vec<_> = (0..count).map(|index| self.prime_limb(index).to_string()).collect();
        let prime: Vec<_> = prime.iter().map(|limb| Limb::General(limb)).collect();
        let word = BigUint::from(1u8) << 64;
        let inverse = &word - self.prime.modinv(&word).expect("the prime is odd");
        let inverse = asm.constant(&inverse.to_u64_digits());

        emit!(asm, "xor {carry}d, {carry}d");
        let mut window = self.accumulator.to_vec();
        let mut round = |_, limb: Limb<'_>| {
            limb.move_to(asm, "rdx");
            row(asm, &mut window, &factor, None, |limb| emit!(asm, "mov {lowest}, {limb}"));
            emit!(asm, "mov rdx, {lowest}", "imul rdx, {inverse}");
            row(asm, &mut [&[lowest], &window[..count - 1]].concat(), &prime, None, |_| ());
            let top = window[count - 1];
            emit!(asm, "neg {carry}", "adc {top}, {lowest}", "sbb {carry}, {carry}");
        };
        match multiplier {
            Some(value) => value.each_limb(asm, round),
            None => factor.iter().enumerate().for_each(|(index, limb)| round(index, *limb)),
        }
        emit!(asm, "mov rbx, {carry}");
        self.reduce_once(self.accumulator);
    }

    fn radix(&self) -> BigUint {
        BigUint::from(1u8)
            << if self.form == Form::Folded { 0 } else { 64 * self.accumulator.len() }
    }
}

const ADD: [&str; 2] = ["add", "adc"];
const SUBTRACT: [&str; 2] = ["sub", "sbb"];

impl Field for Prime<'_> {
    fn asm(&self) -> &Asm {
        self.asm
    }

    fn size(&self) -> BigUint {
        self.prime.clone()
    }

    fn encode(&self, number: &BigUint) -> Vec<u64> {
        self.limbs(&(number * self.radix() % &self.prime))
    }

    fn load(&self, value: &Value<'_>) {
        value.each_limb(self.asm, |index, limb| limb.move_to(self.asm, self.accumulator[index]));
    }

    fn store(&self, value: &Value<'_>) {
        value.set_lanes(self.asm, &self.asm.vectors::<1>()[0], |index, lane| {
            (0..2).for_each(|half| lane.set(half, self.accumulator[2 * index + half]));
            None
        });
    }

    fn add(&self, value: &Value<'_>) {
        self.chain(ADD, value);
        if self.form == Form::Folded {
            emit!(self.asm, "and ebx, 38");
            return self.fold(ADD, self.accumulator);
        }
        self.reduce_once(self.accumulator);
    }

    fn subtract(&self, value: &Value<'_>) {
        self.chain(SUBTRACT, value);
        if self.form == Form::Folded {
            emit!(self.asm, "and ebx, 38");
            return self.fold(SUBTRACT, self.accumulator);
        }
        let correction = self.temporaries();
        for (index, limb) in correction.iter().enumerate() {
            let prime = self.prime_limb(index);
            emit!(self.asm, "mov {limb}, rbx", "and {limb}, {prime}");
        }
        for (index, (sum, limb)) in self.accumulator.iter().zip(correction).enumerate() {
            let operation = ADD[index.min(1)];
            emit!(self.asm, "{operation} {sum}, {limb}");
        }
    }

    fn multiply(&self, value: &Value<'_>) {
        if self.form == Form::Montgomery {
            return self.interleaved(Some(value));
        }
        wide::multiply(self.asm, value);
        self.reduce_wide();
    }

    fn square(&self) {
        if self.form == Form::Montgomery {
            return self.interleaved(None);
        }
        wide::square(self.asm);
        self.reduce_wide();
    }

    fn enter_form(&self) {
        if self.form != Form::Folded {
            self.multiply(&self.plain(&(self.radix().pow(2) % &self.prime)));
        }
    }

    fn leave_form(&self) {
        if self.form != Form::Folded {
            return self.multiply(&self.plain(&1u8.into()));
        }
        // Four limbs hold less than three times the prime.
        for _ in 0..2 {
            emit!(self.asm, "xor ebx, ebx");
            self.reduce_once(self.accumulator);
        }
    }
}
