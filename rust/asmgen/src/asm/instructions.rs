//! The instructions that the generator uses. None takes a time that depends on its data.
//!
//! Each is a method with the instruction's name and its operands in Intel's order, the result first.
//! Where an instruction has several forms, the method's name goes on after an underscore. The methods
//! can be chained.

use super::address::Address;
use super::operand::{Immediate, Packed, Place, Source};
use super::register::{DebugRegister, Gpr, Lanes, Mask, Masked, Mmx, Width};
use super::source::{Asm, Label};
use tinkey_registers::Features;

macro_rules! instructions {
    ($([$($name:ident)+] $operands:tt needs $needs:tt;)*) => {
        #[allow(clippy::extra_unused_lifetimes, reason = "only vector operands have one")]
        impl Asm {
            $($(instructions!(@method $name $operands $needs);)+)*
        }
    };
    (@method $name:ident ($($operand:ident: $kind:ty),*) $needs:expr) => {
        pub(crate) fn $name<'a>(&self, $($operand: impl Into<$kind>),*) -> &Self {
            $(let $operand: $kind = $operand.into();)*
            let mnemonic = stringify!($name).split('_').next().unwrap_or_default();
            self.instruction(mnemonic, &[$(&$operand),*], $needs);
            self
        }
    };
}

const BASELINE: Features = Features::Baseline;
const SHA: Features = Features::Sha;
const AVX512: Features = Features::Avx512;

/// For an instruction that AVX-512 has extended to its longer and its further registers.
fn for_all<const N: usize>(registers: [Lanes<'_>; N]) -> Features {
    let is_new = |lanes: Lanes<'_>| lanes.width() == Width::Zmm || lanes.number() >= 16;
    if registers.into_iter().any(is_new) {
        AVX512
    } else {
        BASELINE
    }
}

/// For AES and for carry-less multiplication, which take more lanes only on later CPUs.
fn for_blocks(blocks: Lanes<'_>) -> Features {
    match blocks.width() {
        Width::Xmm => Features::Baseline,
        Width::Ymm => Features::Vaes,
        Width::Zmm => Features::Avx512,
    }
}

instructions! {
    [mov add adc sub sbb and or xor cmp test] (a: Place, b: Source) needs BASELINE;
    [adcx adox imul movzx cmovc cmovnc cmovz cmovnz] (to: Gpr, from: Place) needs BASELINE;
    [mov_debug] (to: Gpr, from: DebugRegister) needs BASELINE;
    [mov_to_debug] (to: DebugRegister, from: Gpr) needs BASELINE;
    [lea] (to: Gpr, address: Address) needs BASELINE;
    [mulx] (high: Gpr, low: Gpr, factor: Place) needs BASELINE;
    [imul_by rorx] (to: Gpr, from: Gpr, by: Immediate) needs BASELINE;
    [shl shr sar rol] (register: Gpr, bits: Immediate) needs BASELINE;
    [shrd] (low: Gpr, high: Gpr, bits: Source) needs BASELINE;
    [shlx bzhi] (to: Gpr, from: Gpr, bits: Gpr) needs BASELINE;
    [neg not bswap rdrand setz push pop] (register: Gpr) needs BASELINE;
    [jmp jb je jne jnz] (target: Label) needs BASELINE;
    [clc emms vzeroall vzeroupper] () needs BASELINE;

    [movq_in] (to: Mmx, from: Gpr) needs BASELINE;
    [movq_out] (to: Gpr, from: Mmx) needs BASELINE;
    [movdq2q] (to: Mmx, from: Lanes<'a>) needs BASELINE;
    [movq2dq] (to: Lanes<'a>, from: Mmx) needs BASELINE;
    [pxor] (to: Mmx, from: Mmx) needs BASELINE;
    [psllq] (register: Mmx, bits: Immediate) needs BASELINE;

    [vmovq_in] (to: Lanes<'a>, from: Gpr) needs { for_all([to]) };
    [vmovq_out vmovd_out] (to: Gpr, from: Lanes<'a>) needs { for_all([from]) };
    [vpinsrq] (to: Lanes<'a>, rest: Lanes<'a>, from: Gpr, index: Immediate) needs { for_all([to, rest]) };
    [vpextrq] (to: Gpr, from: Lanes<'a>, index: Immediate) needs { for_all([from]) };
    [vmovdqu vbroadcasti128 vpbroadcastq_load vpmovsxwd] (to: Lanes<'a>, from: Address) needs { for_all([to]) };
    [vmovdqu_store] (to: Address, from: Lanes<'a>) needs { for_all([from]) };
    [vmovdqa vpbroadcastq vptest vpabsd] (a: Lanes<'a>, b: Lanes<'a>) needs { for_all([a, b]) };
    [vpxor vpor vpand vpaddd vpaddq vpsubq vpmuldq vpcmpeqq vpcmpgtq vpshufb vpunpcklqdq]
        (to: Lanes<'a>, a: Lanes<'a>, b: Packed<'a>) needs { for_all([to, a, b.register().unwrap_or(a)]) };
    [vpandn vpsubd vpmulld vpsllvd vpsrlvd vpsllvq vpsrlvq vpermd vpunpckhqdq]
        (to: Lanes<'a>, a: Lanes<'a>, b: Packed<'a>) needs { for_all([to, a, b.register().unwrap_or(a)]) };
    [vpslld vpsrld vpsrad vpsllq vpsrlq vpslldq vpsrldq vpshufd vpermq_by vextracti128 vaeskeygenassist]
        (to: Lanes<'a>, from: Lanes<'a>, how: Immediate) needs { for_all([to, from]) };
    [vinserti128 vperm2i128 vpalignr]
        (to: Lanes<'a>, a: Lanes<'a>, b: Lanes<'a>, how: Immediate) needs { for_all([to, a, b]) };
    [vpblendd] (to: Lanes<'a>, a: Lanes<'a>, b: Lanes<'a>, halves: Immediate) needs BASELINE;
    [vpblendvb] (to: Lanes<'a>, a: Lanes<'a>, b: Packed<'a>, mask: Lanes<'a>) needs BASELINE;
    [vpclmulqdq] (to: Lanes<'a>, a: Lanes<'a>, b: Packed<'a>, limbs: Immediate) needs { for_blocks(to) };
    [vaesenc vaesenclast vaesdec vaesdeclast]
        (to: Lanes<'a>, state: Lanes<'a>, key: Lanes<'a>) needs { for_blocks(to).max(for_all([to, state, key])) };
    [vaesimc] (to: Lanes<'a>, from: Lanes<'a>) needs BASELINE;
    [sha256rnds2 sha256msg1 sha256msg2] (to: Lanes<'a>, from: Lanes<'a>) needs SHA;

    [kmovw_in] (to: Mask, from: Gpr) needs AVX512;
    [kmovw_load] (to: Mask, from: Address) needs AVX512;
    [kmovw_out] (to: Gpr, from: Mask) needs AVX512;
    [kxorw] (to: Mask, a: Mask, b: Mask) needs AVX512;
    [vptestmq vptestnmq] (to: Mask, a: Lanes<'a>, b: Packed<'a>) needs AVX512;
    [vpcmpuq] (to: Mask, a: Lanes<'a>, b: Lanes<'a>, relation: Immediate) needs AVX512;
    [vmovdqu64 vbroadcasti32x4] (to: Lanes<'a>, from: Address) needs AVX512;
    [vmovdqu64_store] (to: Address, from: Lanes<'a>) needs AVX512;
    [vmovdqa64] (to: Masked<'a>, from: Lanes<'a>) needs AVX512;
    [vpbroadcastq_in] (to: Lanes<'a>, from: Gpr) needs AVX512;
    [vpxorq vporq vpandq vpermi2d vpmadd52luq vpmadd52huq]
        (to: Lanes<'a>, a: Lanes<'a>, b: Packed<'a>) needs AVX512;
    [vpaddq_masked vpsubq_masked vpermq] (to: Masked<'a>, a: Lanes<'a>, b: Lanes<'a>) needs AVX512;
    [vpsrlq_masked vpshufd_masked vpsraq vprolq vextracti32x4]
        (to: Masked<'a>, from: Lanes<'a>, how: Immediate) needs AVX512;
    [vextracti32x4_store] (to: Address, from: Lanes<'a>, lane: Immediate) needs AVX512;
    [valignq vshufi64x2 vinserti32x4] (to: Lanes<'a>, a: Lanes<'a>, b: Lanes<'a>, how: Immediate) needs AVX512;
    [vpternlogq] (to: Lanes<'a>, a: Lanes<'a>, b: Packed<'a>, table: Immediate) needs AVX512;
}

/// Which way a chain of carries goes.
#[derive(Clone, Copy)]
pub(crate) enum Carrying {
    Add,
    Subtract,
}

impl Asm {
    /// `a = a ± b`, with the carry flag taken in.
    pub(crate) fn carry_on(&self, way: Carrying, a: Gpr, b: impl Into<Source>) -> &Self {
        match way {
            Carrying::Add => self.adc(a, b),
            Carrying::Subtract => self.sbb(a, b),
        }
    }

    /// `a = a ± b`, as limb `index` of a chain. The first limb takes no carry in.
    pub(crate) fn chain(&self, way: Carrying, index: usize, a: Gpr, b: impl Into<Source>) -> &Self {
        match (way, index) {
            (Carrying::Add, 0) => self.add(a, b),
            (Carrying::Subtract, 0) => self.sub(a, b),
            (_, 1..) => self.carry_on(way, a, b),
        }
    }

    /// Sets a mask register to public `bits`.
    pub(crate) fn set_mask(&self, mask: Mask, bits: usize) {
        self.kmovw_load(mask, self.constant(&[bits as u64]));
    }

    /// Clears a general register, and with it the carry and the overflow flag.
    pub(crate) fn clear(&self, register: Gpr) -> &Self {
        self.xor(register.dword(), register.dword())
    }
}

#[cfg(test)]
mod tests {
    use super::super::source::Target;
    use super::*;

    fn two_blocks_of_aes(features: Features) -> String {
        let (asm, both) = (Asm::new(Target::Process), Lanes::fixed(1).ymm());
        asm.for_features(features, || _ = asm.vaesenc(both, both, both));
        asm.into_text()
    }

    #[test]
    fn an_instruction_is_written_for_a_cpu_that_has_it() {
        assert_eq!(two_blocks_of_aes(Features::Vaes), "\tvaesenc ymm1, ymm1, ymm1\n");
    }

    #[test]
    #[should_panic = "needs Vaes"]
    fn an_instruction_beyond_the_routines_features_stops_the_build() {
        two_blocks_of_aes(Features::Baseline);
    }
}
