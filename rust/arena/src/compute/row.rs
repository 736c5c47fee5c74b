//! The inner loop of all RSA arithmetic. The compiler cannot keep two carry chains apart.

#![allow(unsafe_code)]

use core::arch::asm;
use crypto_bigint::Limb;

/// `sum += a b`, and returns the limb that carries out. Both have the same multiple of 8 limbs.
#[inline(always)]
pub(super) fn add_product(sum: &mut [Limb], a: &[Limb], b: Limb) -> Limb {
    let mut carry = 0;
    for (sum, a) in sum.as_chunks_mut::<8>().0.iter_mut().zip(a.as_chunks::<8>().0) {
        // SAFETY: It reads `a` and updates `sum`, 64 bytes each. The module and the engine both
        // refuse to start on a CPU without BMI2 and ADX.
        unsafe {
            asm!(
                "xor {zero:e}, {zero:e}",
                ".irp at, 0, 16, 32, 48",
                "mulx {high}, {low}, [{a} + \\at]",
                "adcx {low}, [{sum} + \\at]",
                "adox {low}, {carry}",
                "mov [{sum} + \\at], {low}",
                "mulx {carry}, {low}, [{a} + \\at + 8]",
                "adcx {low}, [{sum} + \\at + 8]",
                "adox {low}, {high}",
                "mov [{sum} + \\at + 8], {low}",
                ".endr",
                "adcx {carry}, {zero}",
                "adox {carry}, {zero}",
                sum = in(reg) sum.as_mut_ptr(),
                a = in(reg) a.as_ptr(),
                in("rdx") b.0,
                carry = inout(reg) carry,
                low = out(reg) _,
                high = out(reg) _,
                zero = out(reg) _,
                options(nostack),
            );
        }
    }
    Limb(carry)
}
