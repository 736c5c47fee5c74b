//! The innermost part of every product: a *row*, which is a few limbs times one.
//!
//! ```text
//! sum + addend + multiplier × factor  =  retired + 2^64 × new sum
//! ```
//!
//! The sum and the factor have n limbs each, and the others are single limbs. The left side is at
//! most (2^(64n) - 1) + (2^64 - 1) + (2^64 - 1)(2^(64n) - 1) = 2^(64n + 64) - 1, so nothing is
//! carried out of a row.

use crate::asm::{Asm, Gpr, RAX, RBX, RDX};
use crate::limb::Limb;

/// Holds a row's multiplier, as `mulx` demands.
pub(crate) const MULTIPLIER: Gpr = RDX;
/// The two halves of the latest product of limbs. Between rows they are free.
pub(crate) const LOW: Gpr = RAX;
pub(crate) const HIGH: Gpr = RBX;

/// How many instructions of keystream go beside each multiplication.
const BESIDE_EACH_PRODUCT: usize = 3;

/// Writes one row. `retire` is given the retired limb, and must not change a flag.
///
/// The register of the retired limb takes the new top limb. So the limbs do not move, but their
/// names do: `sum` is rotated by one place.
///
/// There are two chains of carries at once. The low halves of the products ride the carry flag, and
/// the high halves ride the overflow flag.
pub(crate) fn row(
    asm: &Asm,
    sum: &mut [Gpr],
    factor: &[Limb<'_>],
    addend: Option<Limb<'_>>,
    retire: impl Fn(Gpr),
) {
    assert_eq!(sum.len(), factor.len());
    let (lowest, last) = (sum[0], sum.len() - 1);
    // Once the lowest limb has retired, its register is that of the top limb.
    let top = lowest;

    // This clears both flags.
    asm.clear(LOW);
    if let Some(addend) = addend {
        asm.adox(lowest, addend.fetch(asm, HIGH));
    }
    for (i, limb) in factor.iter().enumerate() {
        let high = if i == last && i > 0 { top } else { HIGH };
        asm.mulx(high, LOW, limb.fetch(asm, LOW)).adcx(sum[i], LOW);
        asm.release(BESIDE_EACH_PRODUCT);
        if i == 0 {
            retire(lowest);
        }
        if i < last {
            asm.adox(sum[i + 1], high);
        } else if high != top {
            asm.mov(top, high);
        }
    }
    close_chains(asm, top);
    sum.rotate_left(1);
}

/// Adds both the carry and the overflow flag to `top`.
pub(crate) fn close_chains(asm: &Asm, top: Gpr) {
    // Unlike XOR, a move leaves the flags alone.
    asm.mov(LOW.dword(), 0).adcx(top, LOW).adox(top, LOW);
}
