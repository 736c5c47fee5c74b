//! Eight-limb products of a four-limb accumulator. They take every general register.

use super::Value;
use crate::asm::{emit, Asm};

const FACTOR: [&str; 4] = ["r8", "r9", "r10", "r11"];

/// Where the product ends up. Its last limb takes the place of the factor's.
pub(super) const PRODUCT: [&str; 8] = ["r12", "r13", "r14", "r15", "rcx", "rsi", "rdi", "r11"];

pub(super) fn multiply(asm: &Asm, multiplier: &Value<'_>) {
    multiplier.each_limb(asm, |row, limb| {
        limb.move_to(asm, "rdx");
        emit!(asm, "xor eax, eax");
        for (index, factor) in FACTOR.iter().enumerate() {
            let (sum, next) = (PRODUCT[row + index], PRODUCT[row + index + 1]);
            match (row, index) {
                (0, 0) => emit!(asm, "mulx {next}, {sum}, {factor}"),
                (0, _) | (_, 3) => emit!(asm, "mulx {next}, rax, {factor}", "adcx {sum}, rax"),
                _ => emit!(asm, "mulx rbx, rax, {factor}", "adcx {sum}, rax", "adox {next}, rbx"),
            }
        }
        close(asm, PRODUCT[row + 4]);
    });
}

pub(super) fn square(asm: &Asm) {
    let ([a0, a1, a2, a3], [t0, t1, t2, t3, t4, t5, t6, t7]) = (FACTOR, PRODUCT);
    // The six products of two different limbs.
    emit!(asm, "mov rdx, {a0}", "mulx {t2}, {t1}, {a1}", "mulx {t3}, rax, {a2}", "add {t2}, rax");
    emit!(asm, "mulx {t4}, rax, {a3}", "adc {t3}, rax");
    emit!(asm, "mov rdx, {a3}", "mulx {t5}, rax, {a1}", "adc {t4}, rax");
    emit!(asm, "mulx {t6}, rax, {a2}", "adc {t5}, rax", "adc {t6}, 0");
    emit!(
        asm,
        "mov rdx, {a1}",
        "mulx rbx, rax, {a2}",
        "add {t3}, rax",
        "adc {t4}, rbx",
        "adc {t5}, 0",
        "adc {t6}, 0"
    );
    // Twice that on the carry flag, and the four squares on the overflow flag.
    let double_and_add =
        |sum: &str, addend: &str| emit!(asm, "adcx {sum}, {sum}", "adox {sum}, {addend}");
    emit!(asm, "xor eax, eax", "mov rdx, {a0}", "mulx rbx, {t0}, rdx");
    double_and_add(t1, "rbx");
    for (limb, low, high) in [(a1, t2, t3), (a2, t4, t5)] {
        emit!(asm, "mov rdx, {limb}", "mulx rbx, rax, rdx");
        double_and_add(low, "rax");
        double_and_add(high, "rbx");
    }
    emit!(asm, "mov rdx, {a3}", "mulx {t7}, rax, rdx");
    double_and_add(t6, "rax");
    close(asm, t7);
}

/// Ends both carry chains in `top`.
fn close(asm: &Asm, top: &str) {
    emit!(asm, "mov eax, 0", "adcx {top}, rax", "adox {top}, rax");
}
