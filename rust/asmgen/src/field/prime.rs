//! Prime fields of four or six limbs. Their accumulator is the low end of the usual one.

use super::arithmetic::Field;
use super::value::Value;
use super::{divsteps, wide};
use crate::asm::Carrying::{self, Add, Subtract};
use crate::asm::{Address, Asm, Gpr, MM, RBX, RCX, RDI, RSI};
use crate::limb::{Limb, ACCUMULATOR};
use crate::row::{close_chains, row, HIGH, LOW, MULTIPLIER};
use num_bigint::BigUint;
use tinkey_core::curve::Curve;

/// Minus the bit that was carried out of a number, so 0 or all ones.
const CARRY: Gpr = RBX;

/// How the limbs stand for an element.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Montgomery form, below the prime. It serves any prime.
    Montgomery,
    /// The same, with the reduction that the shape of P-256's prime allows.
    P256,
    /// Any four limbs of the right class, for a prime modulo which 2^256 is this small *excess*. It is
    /// 38 modulo 2^255 - 19.
    Folded(u64),
}

pub(crate) struct Prime<'a> {
    asm: &'a Asm,
    prime: BigUint,
    form: Form,
    accumulator: &'static [Gpr],
    /// The other general registers, apart from the three that rows use.
    spare: Vec<Gpr>,
}

impl<'a> Prime<'a> {
    pub(crate) fn new(asm: &'a Asm, prime: &[u8]) -> Self {
        assert!(matches!(prime.len(), 32 | 48), "a prime field has four or six limbs");
        let size = BigUint::from_bytes_be(prime);
        let form = match u64::try_from((BigUint::from(1u8) << 256) % &size) {
            Ok(excess) if excess < 1 << 62 => Form::Folded(excess),
            _ if prime == Curve::P256.parameters().field_size => Form::P256,
            _ => Form::Montgomery,
        };
        let (accumulator, rest) = ACCUMULATOR.split_at(prime.len() / 8);
        Self { asm, prime: size, form, accumulator, spare: [rest, &[RCX, RSI, RDI]].concat() }
    }

    /// The limbs of a number as it is.
    fn limbs(&self, number: &BigUint) -> Vec<u64> {
        let mut limbs = number.to_u64_digits();
        limbs.resize(self.accumulator.len(), 0);
        limbs
    }

    /// A constant that is not taken to the field's form.
    pub(crate) fn plain(&self, number: &BigUint) -> Value<'static> {
        Value::constant(self.asm, &self.limbs(number))
    }

    /// Shifts the accumulator right, as a plain number.
    pub(crate) fn shift_right(&self, bits: usize) {
        for (index, &limb) in self.accumulator.iter().enumerate() {
            match self.accumulator.get(index + 1) {
                Some(&above) => self.asm.shrd(limb, above, bits),
                None => self.asm.shr(limb, bits),
            };
        }
    }

    fn prime_limb(&self, index: usize) -> Address {
        self.asm.constant(&self.limbs(&self.prime)).plus(8 * index)
    }

    /// As many registers as the accumulator has, none of them `rax` or [`CARRY`].
    fn temporaries(&self) -> Vec<Gpr> {
        self.spare.iter().copied().chain([MULTIPLIER]).take(self.accumulator.len()).collect()
    }

    /// `a = a ± b`, and sets [`CARRY`].
    fn chain_registers(&self, way: Carrying, a: &[Gpr], b: &[Gpr]) {
        (0..a.len()).for_each(|index| _ = self.asm.chain(way, index, a[index], b[index]));
        self.asm.sbb(CARRY, CARRY);
    }

    /// The accumulator ± `value`, and sets [`CARRY`].
    fn chain(&self, way: Carrying, value: &Value<'_>) {
        value.each_limb(self.asm, |index, limb| {
            self.asm.chain(way, index, self.accumulator[index], limb.fetch(self.asm, LOW));
        });
        self.asm.sbb(CARRY, CARRY);
    }

    /// Brings a sum, with its [`CARRY`], back into the field's form.
    fn reduce_sum(&self) {
        match self.form {
            Form::Montgomery | Form::P256 => self.reduce_once(self.accumulator),
            Form::Folded(excess) => self.fold_carry(Add, excess),
        }
    }

    /// The accumulator = `number` with its [`CARRY`], less the prime unless that would be negative.
    fn reduce_once(&self, number: &[Gpr]) {
        let (asm, in_place) = (self.asm, number == self.accumulator);
        let difference = if in_place { self.temporaries() } else { self.accumulator.to_vec() };
        for (index, (&difference, &limb)) in difference.iter().zip(number).enumerate() {
            asm.mov(difference, limb).chain(Subtract, index, difference, self.prime_limb(index));
        }
        asm.sbb(CARRY, 0);
        for (index, &limb) in self.accumulator.iter().enumerate() {
            if in_place {
                asm.cmovnc(limb, difference[index]);
            } else {
                asm.cmovc(limb, number[index]);
            }
        }
    }

    /// In [`Form::Folded`], takes in a [`CARRY`] of 2^256 as the `excess`.
    fn fold_carry(&self, way: Carrying, excess: u64) {
        self.carry_to_excess(excess);
        self.fold(way, self.accumulator, &[CARRY], excess);
    }

    /// [`CARRY`] becomes the `excess`, unless it is zero.
    fn carry_to_excess(&self, excess: u64) {
        match i32::try_from(excess) {
            Ok(immediate) => self.asm.and(CARRY.dword(), immediate),
            Err(_) => self.asm.and(CARRY, self.asm.constant(&[excess])),
        };
    }

    /// In [`Form::Folded`], `number = number ± small`. Should that wrap around, as many limbs as `small`
    /// has leave room for another `excess`.
    fn fold(&self, way: Carrying, number: &[Gpr], small: &[Gpr], excess: u64) {
        let asm = self.asm;
        let chain = |number: &[Gpr], small: &[Gpr]| {
            (0..small.len()).for_each(|i| _ = asm.chain(way, i, number[i], small[i]));
            number[small.len()..].iter().for_each(|&limb| _ = asm.carry_on(way, limb, 0));
        };
        chain(number, small);
        asm.sbb(CARRY, CARRY);
        self.carry_to_excess(excess);
        chain(&number[..small.len()], &[CARRY]);
    }

    /// The accumulator = `low + excess × high`, for the two halves of [`wide::PRODUCT`].
    fn fold_product(&self, excess: u64) {
        let (asm, (low, high)) = (self.asm, wide::PRODUCT.split_at(4));
        let immediate = i32::try_from(excess);
        match immediate {
            Ok(immediate) => asm.mov(MULTIPLIER.dword(), immediate),
            Err(_) => asm.mov(MULTIPLIER, asm.constant(&[excess])),
        };
        asm.clear(LOW);
        for (index, (&sum, &limb)) in low.iter().zip(high).enumerate() {
            asm.mulx(HIGH, LOW, limb).adcx(sum, LOW);
            low.get(index + 1).inspect(|&&next| _ = asm.adox(next, HIGH));
        }
        // What is carried out is at most the excess, whose square may take a second limb.
        close_chains(asm, HIGH);
        if immediate.is_ok() {
            asm.imul(HIGH, MULTIPLIER);
            self.fold(Add, low, &[HIGH], excess);
        } else {
            asm.mulx(HIGH, LOW, HIGH);
            self.fold(Add, low, &[LOW, HIGH], excess);
        }
        self.accumulator.iter().zip(low).for_each(|(&to, &from)| _ = asm.mov(to, from));
    }

    /// The accumulator = [`wide::PRODUCT`] / 2^256 modulo P-256's prime.
    ///
    /// That prime is -1 + 2^96 + top 2^192, so the multiple of it that clears a limb is that limb.
    fn reduce_p256_product(&self) {
        let (asm, (low, high)) = (self.asm, wide::PRODUCT.split_at(4));
        let (m, top, product) = (MULTIPLIER, self.prime_limb(3), self.accumulator[0]);
        for round in 0..4 {
            let [t0, t1, t2, t3] = std::array::from_fn(|index| low[(round + index) % 4]);
            // t0's register takes the new top limb.
            asm.mov(m, t0).mulx(t0, product, top);
            asm.mov(LOW, m).shl(LOW, 32).shr(m, 32);
            asm.add(t1, LOW).adc(t2, m).adc(t3, product).adc(t0, 0);
        }
        self.chain_registers(Add, low, high);
        self.reduce_once(low);
    }

    /// Montgomery's product for any prime: rows of the product and of the reduction take turns.
    /// Without a `multiplier`, it is the square.
    fn interleaved(&self, multiplier: Option<&Value<'_>>) {
        let (asm, count) = (self.asm, self.accumulator.len());
        let (carry, lowest, room) = (self.spare[0], self.spare[1], &self.spare[2..]);
        // The accumulator becomes the factor, and its registers start the sum.
        let park = |(index, &limb): (usize, &Gpr)| {
            match room.get(index) {
                Some(&register) => asm.mov(register, limb),
                None => asm.movq_in(MM[index], limb),
            };
            asm.clear(limb);
            room.get(index).map_or(Limb::Mmx(MM[index]), |&register| Limb::general(register))
        };
        let factor: Vec<_> = self.accumulator.iter().enumerate().map(park).collect();
        let prime: Vec<_> = (0..count).map(|i| Limb::Direct(self.prime_limb(i).qword())).collect();
        let word = BigUint::from(1u8) << 64;
        let inverse = &word - self.prime.modinv(&word).expect("the prime is odd");
        let inverse = asm.constant(&inverse.to_u64_digits());

        asm.clear(carry);
        let mut sum = self.accumulator.to_vec();
        let mut round = |_, limb: Limb<'_>| {
            // sum = (sum + limb × factor + m × prime) / 2^64.
            limb.move_to(asm, MULTIPLIER);
            row(asm, &mut sum, &factor, None, |limb| _ = asm.mov(lowest, limb));
            asm.mov(MULTIPLIER, lowest).imul(MULTIPLIER, inverse);
            row(asm, &mut [&[lowest], &sum[..count - 1]].concat(), &prime, None, |_| ());
            asm.with_carry(carry, || _ = asm.adc(sum[count - 1], lowest));
        };
        match multiplier {
            Some(value) => value.each_limb(asm, round),
            None => factor.iter().enumerate().for_each(|(index, &limb)| round(index, limb)),
        }
        asm.mov(CARRY, carry);
        self.reduce_once(self.accumulator);
    }

    /// The accumulator times `multiplier`, or else times itself.
    fn product(&self, multiplier: Option<&Value<'_>>) {
        let whole = || match multiplier {
            Some(value) => wide::multiply(self.asm, value),
            None => wide::square(self.asm),
        };
        match self.form {
            Form::Montgomery => self.interleaved(multiplier),
            Form::P256 => {
                whole();
                self.reduce_p256_product();
            }
            Form::Folded(excess) => {
                whole();
                self.fold_product(excess);
            }
        }
    }

    /// The factor by which the field's form differs from a plain number.
    fn radix(&self) -> BigUint {
        match self.form {
            Form::Montgomery | Form::P256 => BigUint::from(1u8) << (64 * self.accumulator.len()),
            Form::Folded(_) => BigUint::from(1u8),
        }
    }
}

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
        value.set_lanes(self.asm, &self.asm.vector(), |index, lane| {
            (0..2).for_each(|half| lane.set(half, self.accumulator[2 * index + half]));
            None
        });
    }

    fn add(&self, value: &Value<'_>) {
        self.chain(Add, value);
        self.reduce_sum();
    }

    fn double(&self) {
        self.chain_registers(Add, self.accumulator, self.accumulator);
        self.reduce_sum();
    }

    fn subtract(&self, value: &Value<'_>) {
        self.chain(Subtract, value);
        match self.form {
            Form::Montgomery | Form::P256 => {
                // Add the prime if the difference is negative.
                let (asm, correction) = (self.asm, self.temporaries());
                for (index, &limb) in correction.iter().enumerate() {
                    asm.mov(limb, CARRY).and(limb, self.prime_limb(index));
                }
                for (index, limb) in correction.into_iter().enumerate() {
                    asm.chain(Add, index, self.accumulator[index], limb);
                }
            }
            Form::Folded(excess) => self.fold_carry(Subtract, excess),
        }
    }

    fn multiply(&self, value: &Value<'_>) {
        self.product(Some(value));
    }

    fn square(&self) {
        self.product(None);
    }

    fn invert(&self, value: &Value<'_>) {
        self.load(value);
        if matches!(self.form, Form::Folded(_)) {
            self.leave_form();
        }
        let radix_squared = self.radix().pow(2) % &self.prime;
        divsteps::invert(self.asm, self.accumulator, &radix_squared, &self.prime);
        self.store(value);
    }

    fn enter_form(&self) {
        match self.form {
            Form::Montgomery | Form::P256 => {
                self.multiply(&self.plain(&(self.radix().pow(2) % &self.prime)));
            }
            Form::Folded(_) => {}
        }
    }

    fn leave_form(&self) {
        match self.form {
            Form::Montgomery | Form::P256 => self.multiply(&self.plain(&1u8.into())),
            // Four limbs hold less than three times the prime.
            Form::Folded(_) => (0..2).for_each(|_| {
                self.asm.clear(CARRY);
                self.reduce_once(self.accumulator);
            }),
        }
    }
}
