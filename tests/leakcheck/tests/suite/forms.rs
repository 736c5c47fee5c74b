//! Every form of the vector and mask instructions that the emulator models, as text for GNU as.
//!
//! A *form* is an instruction with one choice of length, writemask, kind of source and immediate.
//! The tables hold templates, in which these signs stand for all their choices:
//!
//! | sign | choices |
//! |---|---|
//! | `V` | a vector register of the form's length; `X` and `Y` are one of 128 and of 256 bits |
//! | `H` | the narrowest vector register that holds half of that length |
//! | `T` | always the same register of that length, for the idioms that name one twice |
//! | `M` | memory |
//! | `S` | `V` or `M`; `Q` and `D` add a broadcast of 64 and of 32 bits |
//! | `K` | a mask register |
//! | `?` | no writemask, a merging one and a zeroing one; `!` leaves out the last |
//! | `#` | immediates, at the edges and at random |
//! | `F` | the instructions that save the flags |
//! | `<a/b>` | `a` and `b` |

use fastrand::Rng;

/// The lengths in bits, and the templates that exist at each of them.
type Table = &'static [(&'static [u32], &'static [&'static str])];

/// Copies the flags to registers that the tests compare.
const SAVE_FLAGS: &str = "setz al; setc cl; setl dl";

const VEX: Table = &[
    (
        &[128, 256],
        &[
            "vmovdq<u/a> <V, S/M, V>",
            "vp<xor/and/andn/or/addq/subq/addd/subd/muludq/muldq/sllvq/srlvq> V, V, S",
            "vp<cmpeqq/cmpeqd/cmpgtq/unpcklqdq/unpckhqdq/shufb> V, V, S",
            "vp<mulld/sllvd/srlvd> V, V, S",
            "vpabsd V, S",
            "vpmovsxwd V, <X/M>",
            "vp<xor/cmpeqq/cmpeqd> V, T, T",
            "vp<sllq/srlq/slld/srld/srad/slldq/srldq> V, V, #",
            "vp<sllq/srlq> V, V, <X/M>",
            "vpshufd V, S, #",
            "vp<alignr/blendd/clmulqdq> V, V, S, #",
            "vpblendvb V, V, S, V",
            "vpbroadcast<q/d> V, <X/M>",
            "vaes<enc/enclast/dec/declast> V, V, S",
            "vptest V, S; F",
        ],
    ),
    (
        &[128],
        &[
            "vmovq <X, rax/rcx, X/X, X/X, qword ptr M/qword ptr M, X>",
            "vmovd <X, eax/ecx, X/X, dword ptr M/dword ptr M, X>",
            "vpextrq <rax/M>, X, #",
            "vpinsrq X, X, <rdx/M>, #",
            "vaeskeygenassist X, S, #",
            "vaesimc X, S",
            "sha256<rnds2/msg1/msg2> X, S",
            "vzero<all/upper>",
            "movdq2q mm1, X; movq rax, mm1; emms",
            "movq mm2, rdx; movq2dq X, mm2; emms",
        ],
    ),
    (
        &[256],
        &[
            "vbroadcasti128 V, M",
            "vextracti128 <X/M>, V, #",
            "vinserti128 V, V, <X/M>, #",
            "vperm2i128 V, V, S, #",
            "vpermq V, S, #",
            "vpermd V, V, S",
        ],
    ),
];

const EVEX: Table = &[
    (
        &[128, 256, 512],
        &[
            "vmovdq<u8/u32/u64/a32/a64> <V?, S/M!, V>",
            "vp<xorq/andq/andnq/orq/addq/subq/muludq/muldq/madd52luq/madd52huq/sllvq/srlvq> V?, V, Q",
            "vp<unpcklqdq/unpckhqdq/ermt2q/ermi2q/blendmq> V?, V, Q",
            "vp<xord/andd/andnd/ord/addd/subd/mulld/sllvd/srlvd/ermi2d> V?, V, D",
            "vpabsd V?, D",
            "vpmovsxwd V?, <H/M>",
            "vp<xorq/xord> V?, T, T",
            "vp<shufb/ermb> V?, V, S",
            "vp<sllq/srlq/sraq/rolq/rorq> V?, Q, #",
            "vp<sllq/srlq/sraq> V?, V, <X/M>",
            "vp<slld/srld/srad/shufd> V?, D, #",
            "vp<slldq/srldq> V, S, #",
            "v<pternlogq/alignq> V?, V, Q, #",
            "vpalignr V?, V, S, #",
            "vpclmulqdq V, V, S, #",
            "vaes<enc/enclast/dec/declast> V, V, S",
            "vpbroadcastq V?, <X/M/rax>",
            "vpbroadcastd V?, <X/M/eax>",
            "vp<cmpeqq/cmpgtq/testmq/testnmq> K!, V, Q",
            "vpcmpeqd K!, V, D",
            "vpcmp<q/uq> K!, V, Q, <0/1/2/3/4/5/6/7>",
        ],
    ),
    (
        &[128],
        &[
            "vmovq <X, rax/rcx, X/X, X/X, qword ptr M/qword ptr M, X>",
            "vmovd <X, eax/ecx, X/X, dword ptr M/dword ptr M, X>",
            "vpextrq <rax/M>, X, #",
            "vpinsrq X, X, <rdx/M>, #",
        ],
    ),
    (
        &[256, 512],
        &[
            "vpermq V?, <Q, #/V, Q>",
            "vpermd V?, V, D",
            "vshufi64x2 V?, V, Q, #",
            "vbroadcasti<32x4/64x2> V?, M",
            "vextracti<32x4/64x2> <X?/M!>, V, #",
            "vinserti<32x4/64x2> V?, V, <X/M>, #",
        ],
    ),
    (
        &[512],
        &["vbroadcasti64x4 V?, M", "vextracti64x4 <Y?/M!>, V, #", "vinserti64x4 V?, V, <Y/M>, #"],
    ),
];

const MASK: Table = &[(
    &[512],
    &[
        "kmov<b/w/d/q> <K, K/K, M/M, K>",
        "kmov<b/w/d> <K, eax/ecx, K>",
        "kmovq <K, rax/rcx, K>",
        "knot<b/w/d/q> K, K",
        "k<xor/xnor/or/and/andn/add><b/w/d/q> K, <K, K/k3, k3>",
        "kshift<l/r><b/w/d/q> K, K, #",
        "kunpck<bw/wd/dq> K, K, K",
        "k<ortest/test><b/w/d/q> K, K; F",
    ],
)];

/// The forms that need no AVX-512.
pub fn vex() -> Vec<String> {
    forms(VEX, "", 16)
}

/// The forms that need AVX-512.
pub fn avx512() -> Vec<String> {
    [forms(EVEX, "{evex} ", 32), forms(MASK, "", 32)].concat()
}

fn forms(table: Table, prefix: &str, registers: u32) -> Vec<String> {
    let (mut random, mut all) = (Rng::with_seed(1), Vec::new());
    for &(lengths, templates) in table {
        for &bits in lengths {
            let mut expansion = Expansion { bits, registers, random: &mut random, all: &mut all };
            templates.iter().for_each(|template| expansion.expand(format!("{prefix}{template}")));
        }
    }
    all
}

struct Expansion<'a> {
    bits: u32,
    /// How many vector registers the encoding can name.
    registers: u32,
    random: &'a mut Rng,
    all: &'a mut Vec<String>,
}

impl Expansion<'_> {
    /// Replaces the last sign by each of its choices, and so on until none is left.
    fn expand(&mut self, template: String) {
        let is_sign = |letter: char| letter.is_ascii_uppercase() || "?!#".contains(letter);
        let (span, choices) = if let Some((start, end)) = template.find('<').zip(template.find('>'))
        {
            (start..end + 1, template[start + 1..end].split('/').map(String::from).collect())
        } else if let Some(at) = template.rfind(is_sign) {
            (at..at + 1, self.choices(&template[at..=at]))
        } else {
            return self.all.push(template);
        };
        for choice in choices {
            self.expand([&template[..span.start], &choice, &template[span.end..]].concat());
        }
    }

    fn choices(&mut self, sign: &str) -> Vec<String> {
        let letter = ["x", "y", "z"][self.bits as usize / 256];
        let register = self.random.u32(..self.registers);
        // EVEX counts a one-byte displacement in units of the operand's size, so these have one.
        let memory = format!("[rsi + {}]", 64 * self.random.i32(-4..4));
        let writemask = format!("{{k{}}}", self.random.u32(1..8));
        let broadcast = |element: u32| {
            format!("[rsi + {}]{{1to{}}}", element / 8 * register, self.bits / element)
        };
        match sign {
            "V" => vec![format!("{letter}mm{register}")],
            "T" => vec![format!("{letter}mm3")],
            "X" => vec![format!("xmm{register}")],
            "Y" => vec![format!("ymm{register}")],
            "H" => vec![if self.bits == 512 { "Y" } else { "X" }.into()],
            "K" => vec![format!("k{}", register % 8)],
            "M" => vec![memory],
            "S" => vec!["V".into(), memory],
            "Q" => vec!["S".into(), broadcast(64)],
            "D" => vec!["S".into(), broadcast(32)],
            "?" => vec!["!".into(), format!("{writemask}{{z}}")],
            "!" => vec![String::new(), writemask],
            "F" => vec![SAVE_FLAGS.into()],
            "#" => {
                let edge = [7, 8, 15, 16, 31, 32, 63][self.random.usize(..7)];
                let all = [
                    0,
                    1,
                    64,
                    255,
                    edge,
                    self.random.u8(2..16),
                    self.random.u8(16..64),
                    self.random.u8(..),
                ];
                all.iter().map(u8::to_string).collect()
            }
            _ => panic!("`{sign}` is no sign"),
        }
    }
}
