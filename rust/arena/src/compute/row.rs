//! The inner loop of all RSA arithmetic. It is in assembly because it runs two chains of carries
//! side by side, and the compiler cannot keep those apart.

#![allow(unsafe_code)]

use core::arch::asm;
use crypto_bigint::Limb;

/// Proof that the CPU has BMI2 and ADX, whose instructions [`add_product`] uses.
#[derive(Clone, Copy)]
pub(super) struct Adx(());

impl Adx {
    /// Asks the CPU. The module's object is compiled for both features, so there this is a constant.
    pub(super) fn detect() -> Option<Self> {
        cpufeatures::new!(features, "bmi2", "adx");
        features::get().then_some(Self(()))
    }
}

/// Computes `sum += a b`, and returns the limb that carries out. `sum` and `a` are equally long,
/// and their length is a multiple of 8 limbs.
#[inline(always)]
pub(super) fn add_product(_: Adx, sum: &mut [Limb], a: &[Limb], b: Limb) -> Limb {
    let mut carry = 0;
    for (sum, a) in sum.as_chunks_mut::<8>().0.iter_mut().zip(a.as_chunks::<8>().0) {
        // SAFETY: It reads the 64 bytes of `a` and updates the 64 bytes of `sum`. The `Adx` proves
        // that the CPU has the instructions.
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
