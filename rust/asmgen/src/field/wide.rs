//! Eight-limb products of a four-limb accumulator. They take every general register.

use super::value::Value;
use crate::asm::{Asm, Gpr, R10, R11, R12, R13, R14, R15, R8, R9, RCX, RDI, RSI};
use crate::row::{close_chains, HIGH, LOW, MULTIPLIER};

const FACTOR: [Gpr; 4] = [R8, R9, R10, R11];

/// Where the product ends up. Its last limb takes the place of the factor's.
pub(super) const PRODUCT: [Gpr; 8] = [R12, R13, R14, R15, RCX, RSI, RDI, R11];

pub(super) fn multiply(asm: &Asm, multiplier: &Value<'_>) {
    multiplier.each_limb(asm, |row, limb| {
        limb.move_to(asm, MULTIPLIER);
        asm.clear(LOW);
        for (index, factor) in FACTOR.into_iter().enumerate() {
            let (sum, next) = (PRODUCT[row + index], PRODUCT[row + index + 1]);
            // A limb of the product that holds nothing yet is written, and not added to.
            let next_is_new = row == 0 || index == FACTOR.len() - 1;
            if row + index == 0 {
                asm.mulx(next, sum, factor);
            } else if next_is_new {
                asm.mulx(next, LOW, factor).adcx(sum, LOW);
            } else {
                asm.mulx(HIGH, LOW, factor).adcx(sum, LOW).adox(next, HIGH);
            }
        }
        close_chains(asm, PRODUCT[row + 4]);
    });
}

pub(super) fn square(asm: &Asm) {
    let ([a0, a1, a2, a3], [t0, t1, t2, t3, t4, t5, t6, t7]) = (FACTOR, PRODUCT);
    // The six products of two different limbs.
    asm.mov(MULTIPLIER, a0).mulx(t2, t1, a1).mulx(t3, LOW, a2).add(t2, LOW);
    asm.mulx(t4, LOW, a3).adc(t3, LOW);
    asm.mov(MULTIPLIER, a3).mulx(t5, LOW, a1).adc(t4, LOW);
    asm.mulx(t6, LOW, a2).adc(t5, LOW).adc(t6, 0);
    asm.mov(MULTIPLIER, a1).mulx(HIGH, LOW, a2).add(t3, LOW).adc(t4, HIGH).adc(t5, 0).adc(t6, 0);

    // Twice that on the carry flag, and the four squares on the overflow flag.
    let double_and_add = |sum: Gpr, addend: Gpr| _ = asm.adcx(sum, sum).adox(sum, addend);
    asm.clear(LOW).mov(MULTIPLIER, a0).mulx(HIGH, t0, MULTIPLIER);
    double_and_add(t1, HIGH);
    for (limb, low, high) in [(a1, t2, t3), (a2, t4, t5)] {
        asm.mov(MULTIPLIER, limb).mulx(HIGH, LOW, MULTIPLIER);
        double_and_add(low, LOW);
        double_and_add(high, HIGH);
    }
    asm.mov(MULTIPLIER, a3).mulx(t7, LOW, MULTIPLIER);
    double_and_add(t6, LOW);
    close_chains(asm, t7);
}
