//! What every field can do, and the words in which formulas say it.

use super::value::{Group, Value};
use crate::asm::Asm;
use num_bigint::BigUint;

/// What a field does to its accumulator. It may use every general register but the workspace's, the
/// MMX registers below `mm6`, and the vector registers that are free.
pub(crate) trait Field {
    fn asm(&self) -> &Asm;
    /// The number of elements.
    fn size(&self) -> BigUint;
    /// The limbs of a number in the field's own form.
    fn encode(&self, number: &BigUint) -> Vec<u64>;
    fn load(&self, value: &Value<'_>);
    fn store(&self, value: &Value<'_>);
    fn add(&self, value: &Value<'_>);
    fn double(&self);
    fn subtract(&self, value: &Value<'_>);
    fn multiply(&self, value: &Value<'_>);
    fn square(&self);
    /// Replaces `value` by its reciprocal, and zero by zero. Changes the accumulator, and the counts of
    /// both loops.
    fn invert(&self, value: &Value<'_>);
    /// Takes a plain number to the field's own form.
    fn enter_form(&self);
    /// Takes the field's own form to the least plain number.
    fn leave_form(&self);
}

/// The words of a formula, for a field whose elements wait in places of the type `V`.
pub(crate) trait Formula<V> {
    fn take(&self, value: &V) -> &Self;
    fn plus(&self, value: &V) -> &Self;
    fn minus(&self, value: &V) -> &Self;
    fn times(&self, value: &V) -> &Self;
    fn squared(&self) -> &Self;
    fn doubled(&self) -> &Self;
    /// Stores the accumulator, which keeps its value.
    fn to(&self, value: &V) -> &Self;
}

impl Formula<Value<'_>> for dyn Field + '_ {
    fn take(&self, value: &Value<'_>) -> &Self {
        self.load(value);
        self
    }

    fn plus(&self, value: &Value<'_>) -> &Self {
        self.add(value);
        self
    }

    fn minus(&self, value: &Value<'_>) -> &Self {
        self.subtract(value);
        self
    }

    fn times(&self, value: &Value<'_>) -> &Self {
        self.multiply(value);
        self
    }

    fn squared(&self) -> &Self {
        self.square();
        self
    }

    fn doubled(&self) -> &Self {
        self.double();
        self
    }

    fn to(&self, value: &Value<'_>) -> &Self {
        self.store(value);
        self
    }
}

impl dyn Field + '_ {
    pub(crate) fn constant(&self, number: &BigUint) -> Value<'static> {
        Value::constant(self.asm(), &self.encode(number))
    }

    /// Claims the registers for `N` elements.
    pub(crate) fn group<const N: usize>(&self) -> Group<'_, N> {
        Group::new(self.asm(), self.encode(&BigUint::ZERO).len() / 2)
    }
}
