//! The checker's own list of what each routine reads, writes and may declassify.

use std::mem::offset_of;
use std::ops::Range;
use tinkey_core::lattice::Lattice;
use tinkey_core::MasterKey;
use tinkey_registers::step::{at, matrix_len, shape_of, Batch, Operand, Routine, Step, GCM_GROUP};
use tinkey_registers::step::{COEFFICIENTS, POLYNOMIAL, PUBLIC_SCRATCH, STREAMS, WINDOW_BITS};
use tinkey_registers::workspace::{Block, Control, Envelope, Tile, Workspace};
use tinkey_registers::workspace::{FAR_UNIT, TILE_BITS, TILE_BYTES};

const BLOCK: usize = size_of::<Block>();
const SHA256_BLOCK: usize = 64;
const SHA512_BLOCK: usize = 128;
const SHAKE128_BLOCK: usize = 168;
const SHAKE256_BLOCK: usize = 136;

/// Bytes of the workspace.
pub(crate) type Span = Range<usize>;

/// Where a field of the control block lies in the workspace.
macro_rules! control {
    ($($field:ident).+) => {
        tinkey_registers::Workspace::CONTROL
            + std::mem::offset_of!(tinkey_registers::workspace::Control, $($field).+)
    };
}
pub(crate) use control;

/// Where a far operand starts.
pub(crate) fn far(step: &Step, operand: Operand) -> usize {
    step.get(operand) * FAR_UNIT
}

/// A place that may take a marked value, once in each run of a step.
pub(crate) struct Declared {
    pub(crate) span: Span,
    /// The largest value that one store may put there.
    pub(crate) limit: u64,
}

fn bit(offset: usize) -> Declared {
    Declared { span: offset..offset + size_of::<u32>(), limit: 1 }
}

fn verdict() -> Declared {
    bit(control!(verdict))
}

fn whole(span: Span) -> Declared {
    Declared { span, limit: u64::MAX }
}

/// What may be read and written while a step runs, or while none does.
#[derive(Default)]
pub(crate) struct Contract {
    pub(crate) sealed_inputs: Vec<Span>,
    pub(crate) public_inputs: Vec<Span>,
    pub(crate) outputs: Vec<Span>,
    pub(crate) declared: Vec<Declared>,
    /// The master key that the step brings along, if any.
    pub(crate) master_key: Span,
    /// Which of the routine's variants the step runs, if the sizes do not tell.
    pub(crate) variant: usize,
}

/// Where the sealed numbers that `step` reads lie in the workspace.
pub fn sealed_inputs(step: &Step) -> Vec<Range<usize>> {
    Contract::of(Some(step)).sealed_inputs
}

impl Contract {
    /// A step that is damaged, or names no routine, may write nothing but the control block.
    pub(crate) fn of(step: Option<&Step>) -> Self {
        let known = step.and_then(|step| Some(Self::of_routine(Routine::of(step)?.0, step)));
        let mut contract = known.unwrap_or_default();
        contract.public_inputs.extend([
            control!(fresh)..control!(fresh) + BLOCK,
            control!(count)..control!(count) + BLOCK,
            control!(cursor.end)..control!(cursor.end) + size_of::<u32>(),
            control!(uses_avx512)..control!(uses_avx512) + size_of::<u32>(),
            contract.master_key.clone(),
        ]);
        contract.outputs.push(Workspace::CONTROL..Workspace::CONTROL + size_of::<Control>());
        contract.outputs.extend(contract.declared.iter().map(|declared| declared.span.clone()));
        contract
    }

    /// What each slice may declassify before its first step.
    pub(crate) fn key_check() -> Declared {
        bit(control!(key_is_right))
    }

    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Span> {
        self.sealed_inputs.iter().chain(&self.public_inputs)
    }

    /// A routine that reads sealed numbers and writes others.
    fn sealed<const I: usize, const O: usize>(inputs: [Span; I], outputs: [Span; O]) -> Self {
        Self { sealed_inputs: inputs.into(), outputs: outputs.into(), ..Self::default() }
    }

    fn reading<const N: usize>(self, public_inputs: [Span; N]) -> Self {
        Self { public_inputs: public_inputs.into(), ..self }
    }

    fn declassifying<const N: usize>(self, declared: [Declared; N]) -> Self {
        Self { declared: declared.into(), ..self }
    }

    fn under(self, master_key: Span) -> Self {
        Self { master_key, ..self }
    }

    fn in_variant(self, variant: usize) -> Self {
        Self { variant, ..self }
    }

    fn of_routine(routine: Routine, step: &Step) -> Self {
        let get = |operand: Operand| step.get(operand);
        let bytes = |operand, len: usize| get(operand)..get(operand) + len;
        let tiles = |operand, count: usize| bytes(operand, count * size_of::<Tile>());
        let envelope =
            |operand, blocks| bytes(operand, size_of::<Envelope>() + get(blocks) * BLOCK);
        let given = |operand, is_given| bytes(operand, get(is_given) * size_of::<MasterKey>());
        let batch = |operand| Batch::ALL.get(get(operand)).map_or(0, |batch| batch.all_tiles());
        let with_carry = |[width, out, carry, a, b]: [Operand; 5]| {
            let number = |operand| tiles(operand, get(width));
            Self::sealed([a, b].map(number), [number(out), tiles(carry, 1)])
        };
        let comb = |out, scalar| Self::sealed([tiles(scalar, 1)], [tiles(out, 3)]);
        let ladder = |[out, state, scalar, x]: [Operand; 4]| {
            Self::sealed([tiles(state, 4), tiles(scalar, 1), tiles(x, 1)], [tiles(out, 4)])
        };
        let blocks = |operand, count| bytes(operand, get(count) * BLOCK);
        // `ciphered.rs` holds such a result to its right value.
        let ciphered = |sealed: &[Operand], [count, out, text]: [Operand; 3]| {
            let sealed_inputs = sealed.iter().map(|&x| tiles(x, 1)).collect();
            Self { sealed_inputs, ..Self::default() }
                .reading([blocks(text, count)])
                .declassifying([whole(blocks(out, count))])
        };
        let pass = |inputs: [Operand; 3], outputs: [Operand; 2]| {
            Self::sealed(inputs.map(|x| tiles(x, 1)), outputs.map(|x| tiles(x, 1)))
        };
        let far_bytes = |operand, len: usize| far(step, operand)..far(step, operand) + len;
        let far_tiles = |operand, count: usize| far_bytes(operand, count * size_of::<Tile>());
        let list = |operand, count: usize| far_tiles(operand, count * POLYNOMIAL);
        let packed = |operand, fields: usize| {
            far_tiles(operand, (fields * COEFFICIENTS).div_ceil(TILE_BITS))
        };
        let prefix = |operand, len: usize| tiles(operand, len.div_ceil(TILE_BYTES));
        let transform = |[ring, count, out, a]: [Operand; 4]| {
            Self::sealed([list(a, get(count))], [list(out, get(count))]).in_variant(get(ring))
        };
        let expand = |streams: usize, [len, start, count, out, seed]: [Operand; 5]| {
            let seed = prefix(seed, get(start) + get(len));
            Self::sealed([seed], [far_tiles(out, streams * get(count))]).in_variant(get(len))
        };

        match routine {
            Routine::Multiply => {
                let at::Multiply { tiles: n, out, a, b, modulus, inverse, scratch } =
                    at::Multiply::AT;
                let [out, a, b, modulus] = [out, a, b, modulus].map(|x| tiles(x, get(n)));
                Self::sealed([a, b, modulus, tiles(inverse, 1)], [out, tiles(scratch, 2 * get(n))])
            }
            Routine::Subtract => {
                let at::Subtract { tiles, out, carry, a, b } = at::Subtract::AT;
                with_carry([tiles, out, carry, a, b])
            }
            Routine::Add => {
                let at::Add { tiles, out, carry, a, b } = at::Add::AT;
                with_carry([tiles, out, carry, a, b])
            }
            Routine::Choose => {
                let at::Choose { tiles: n, out, flag, then, otherwise } = at::Choose::AT;
                let [out, then, otherwise] = [out, then, otherwise].map(|x| tiles(x, get(n)));
                Self::sealed([then, otherwise, tiles(flag, 1)], [out])
            }
            Routine::Load => {
                let at::Load { tiles: n, out, bytes: from } = at::Load::AT;
                Self::sealed([], [tiles(out, get(n))]).reading([bytes(from, get(n) * TILE_BYTES)])
            }
            Routine::Copy => {
                let at::Copy { tiles: n, out, a } = at::Copy::AT;
                Self::sealed([tiles(a, get(n))], [tiles(out, get(n))])
            }
            Routine::Select => {
                let at::Select { tiles: n, bits, start, out, table, index } = at::Select::AT;
                let index = tiles(index, (get(start) + get(bits)).div_ceil(TILE_BITS));
                Self::sealed([tiles(table, get(n) << get(bits)), index], [tiles(out, get(n))])
            }
            Routine::Windows => {
                let at::Windows { out, power, exponent, modulus, table, .. } = at::Windows::AT;
                let [out, power, exponent, modulus] =
                    [out, power, exponent, modulus].map(|x| tiles(x, 2));
                Self::sealed([power, exponent, modulus, tiles(table, 2 << WINDOW_BITS)], [out])
            }
            Routine::Product => {
                let at::Product { tiles: n, out, a, b } = at::Product::AT;
                Self::sealed([a, b].map(|x| tiles(x, get(n))), [tiles(out, 2 * get(n))])
            }
            Routine::Inverse => {
                let at::Inverse { out, a } = at::Inverse::AT;
                Self::sealed([tiles(a, 1)], [tiles(out, 1)])
            }
            Routine::IsZero => {
                let at::IsZero { tiles: n, a } = at::IsZero::AT;
                Self::sealed([tiles(a, get(n))], []).declassifying([verdict()])
            }
            Routine::Reveal => {
                let at::Reveal { tiles: n, out, a, witness } = at::Reveal::AT;
                Self::sealed([a, witness].map(|x| tiles(x, get(n))), [])
                    .declassifying([whole(bytes(out, get(n) * TILE_BYTES)), verdict()])
            }
            Routine::Unwrap => {
                let at @ at::Unwrap { tiles: n, out, ciphertext, .. } = at::Unwrap::AT;
                Self::sealed([], [tiles(out, get(n))])
                    .reading([
                        envelope(at.envelope, at.blocks),
                        bytes(ciphertext, get(n) * TILE_BYTES),
                    ])
                    .declassifying([verdict()])
                    .under(given(at.master_key, at.is_given))
            }
            Routine::Wrap => {
                let at @ at::Wrap { tiles: n, out, private, .. } = at::Wrap::AT;
                let Span { start, end } = envelope(at.envelope, at.blocks);
                let tag = start + offset_of!(Envelope, tag);
                Self::sealed([tiles(private, get(n))], [bytes(out, get(n) * TILE_BYTES)])
                    .reading([start..tag, tag + BLOCK..end])
                    .declassifying([whole(tag..tag + BLOCK)])
                    .under(given(at.master_key, at.is_given))
            }
            Routine::Identify => {
                let at::Identify { master_key, vault } = at::Identify::AT;
                Self::default()
                    .reading([bytes(vault, BLOCK)])
                    .declassifying([verdict()])
                    .under(bytes(master_key, size_of::<MasterKey>()))
            }
            Routine::Draw => {
                let at::Draw { tiles: n, out, .. } = at::Draw::AT;
                Self::sealed([], [tiles(out, get(n))])
            }
            Routine::Sieve => {
                let at::Sieve { tiles: n, out, a } = at::Sieve::AT;
                Self::sealed([tiles(a, get(n))], [tiles(out, 1)])
            }
            Routine::Mask => {
                let at::Mask { out, a, keep, set } = at::Mask::AT;
                Self::sealed([a, keep, set].map(|x| tiles(x, 1)), [tiles(out, 1)])
            }
            Routine::Compress => {
                let at::Compress { count, tiles: n, out, state, secret, blocks } = at::Compress::AT;
                Self::sealed([tiles(secret, get(n)), tiles(state, 1)], [tiles(out, 1)])
                    .reading([bytes(blocks, get(count) * SHA512_BLOCK)])
            }
            Routine::Compress256 => {
                let at::Compress256 { count, out, state, secret, blocks } = at::Compress256::AT;
                Self::sealed([tiles(state, 1), tiles(secret, 1)], [tiles(out, 1)])
                    .reading([bytes(blocks, get(count) * SHA256_BLOCK)])
            }
            Routine::Counter => {
                let at::Counter { blocks, out, text, key, counter, .. } = at::Counter::AT;
                ciphered(&[key, counter], [blocks, out, text])
            }
            Routine::Encipher => {
                let at::Encipher { blocks, out, text, key, .. } = at::Encipher::AT;
                ciphered(&[key], [blocks, out, text])
            }
            Routine::Decipher => {
                let at::Decipher { blocks, out, text, key, .. } = at::Decipher::AT;
                ciphered(&[key], [blocks, out, text])
            }
            Routine::Ghash => {
                let at::Ghash { blocks: n, out, state, key, data } = at::Ghash::AT;
                Self::sealed([state, key].map(|x| tiles(x, 1)), [tiles(out, 1)])
                    .reading([blocks(data, n)])
            }
            Routine::CounterGhash => {
                let at::CounterGhash { groups, out, window, key, counter, state, .. } =
                    at::CounterGhash::AT;
                let result = bytes(window, get(groups) * GCM_GROUP);
                let text = result.end..result.end + result.len();
                Self::sealed([key, counter, state].map(|x| tiles(x, 1)), [tiles(out, 1)])
                    .reading([text])
                    .declassifying([whole(result)])
            }
            Routine::Chain => {
                let at::Chain { blocks: n, out, state, key, data, .. } = at::Chain::AT;
                Self::sealed([state, key].map(|x| tiles(x, 1)), [tiles(out, 1)])
                    .reading([blocks(data, n)])
            }
            Routine::Xor => {
                let at::Xor { out, a, b } = at::Xor::AT;
                Self::sealed([a, b].map(|x| tiles(x, 1)), [tiles(out, 1)])
            }
            Routine::Double => {
                let at::Double { out, a } = at::Double::AT;
                Self::sealed([tiles(a, 1)], [tiles(out, 1)])
            }
            Routine::WrapPass => {
                let at::WrapPass { out, out_check, data, check, key, .. } = at::WrapPass::AT;
                pass([data, check, key], [out, out_check])
            }
            Routine::UnwrapPass => {
                let at::UnwrapPass { out, out_check, data, check, key, .. } = at::UnwrapPass::AT;
                pass([data, check, key], [out, out_check])
            }
            Routine::Comb => comb(at::Comb::AT.out, at::Comb::AT.scalar),
            Routine::CombIfma => comb(at::CombIfma::AT.out, at::CombIfma::AT.scalar),
            Routine::Ladder => {
                let at::Ladder { out, state, scalar, x, .. } = at::Ladder::AT;
                ladder([out, state, scalar, x])
            }
            Routine::LadderIfma => {
                let at::LadderIfma { out, state, scalar, x, .. } = at::LadderIfma::AT;
                ladder([out, state, scalar, x])
            }
            Routine::Divide => {
                let at::Divide { tiles: n, out, a, b, .. } = at::Divide::AT;
                Self::sealed([tiles(a, get(n)), tiles(b, 1)], [tiles(out, get(n))])
            }
            Routine::CombWide => {
                let at::CombWide { out, sum, digits, scratch, .. } = at::CombWide::AT;
                Self::sealed([tiles(sum, 6), tiles(digits, 2)], [tiles(out, 6), tiles(scratch, 12)])
            }
            Routine::LadderWide => {
                let at::LadderWide { out, state, scalar, x, scratch, .. } = at::LadderWide::AT;
                let inputs = [tiles(state, 8), tiles(scalar, 2), tiles(x, 2)];
                Self::sealed(inputs, [tiles(out, 8), tiles(scratch, 18)])
            }
            Routine::Reciprocal => {
                let at::Reciprocal { out, a, .. } = at::Reciprocal::AT;
                Self::sealed([tiles(a, 2)], [tiles(out, 2)])
            }
            Routine::Seed => {
                let at::Seed { identifier, fresh } = at::Seed::AT;
                Self::default()
                    .reading([bytes(fresh, size_of::<MasterKey>())])
                    .declassifying([whole(bytes(identifier, BLOCK)), verdict()])
            }
            Routine::Enclose => {
                let at::Enclose { out, key, witness } = at::Enclose::AT;
                Self::sealed([key, witness].map(|x| tiles(x, 1)), [])
                    .declassifying([whole(bytes(out, size_of::<MasterKey>())), verdict()])
            }
            Routine::Adopt => {
                let at::Adopt { pad, key, ciphertext, vault } = at::Adopt::AT;
                Self::sealed([tiles(key, 1)], [])
                    .reading([bytes(ciphertext, size_of::<MasterKey>()), bytes(vault, BLOCK)])
                    .declassifying([whole(bytes(pad, size_of::<MasterKey>())), verdict()])
            }
            // It reads every tile, but unseals none.
            Routine::CheckParity => Self::default(),
            Routine::MultiplyIfma => {
                let at::MultiplyIfma { batch: n, out, a, b, modulus } = at::MultiplyIfma::AT;
                Self::sealed([a, b, modulus].map(|x| tiles(x, batch(n))), [tiles(out, batch(n))])
            }
            Routine::TablesIfma => {
                let at::TablesIfma { batch: n, out, first, bases, moduli } = at::TablesIfma::AT;
                let inputs = [first, bases, moduli].map(|x| tiles(x, batch(n)));
                Self::sealed(inputs, [tiles(out, batch(n) << WINDOW_BITS)])
            }
            Routine::WindowsIfma => {
                let at @ at::WindowsIfma { batch: n, out, power, exponents, moduli, .. } =
                    at::WindowsIfma::AT;
                let [out, power, exponents, moduli] =
                    [out, power, exponents, moduli].map(|x| tiles(x, batch(n)));
                Self::sealed(
                    [power, exponents, moduli, tiles(at.tables, batch(n) << WINDOW_BITS)],
                    [out],
                )
            }
            Routine::Transform => {
                let at::Transform { ring, count, out, a } = at::Transform::AT;
                transform([ring, count, out, a])
            }
            Routine::TransformBack => {
                let at::TransformBack { ring, count, out, a } = at::TransformBack::AT;
                transform([ring, count, out, a])
            }
            Routine::Map => {
                let at::Map { formula, count, out, tally, a, b, c } = at::Map::AT;
                let [out, a, b, c] = [out, a, b, c].map(|x| list(x, get(count)));
                Self::sealed([a, b, c], [out, tiles(tally, 1)]).in_variant(get(formula))
            }
            Routine::Scale => {
                let at::Scale { count, out, factor, a } = at::Scale::AT;
                Self::sealed([list(a, get(count)), list(factor, 1)], [list(out, get(count))])
            }
            Routine::MatrixProduct => {
                let at::MatrixProduct { lattice, rows, out, matrix, a } = at::MatrixProduct::AT;
                let set = Lattice::ALL.into_iter().find(|&set| set as usize == get(lattice));
                set.map_or_else(Self::default, |set| {
                    Self::sealed([list(a, shape_of(set).1)], [list(out, get(rows))])
                        .reading([far_bytes(matrix, matrix_len(set, get(rows)))])
                        .in_variant(get(lattice))
                })
            }
            Routine::InnerProduct => {
                let at::InnerProduct { count, out, a, b } = at::InnerProduct::AT;
                Self::sealed([a, b].map(|x| list(x, get(count))), [list(out, 1)])
            }
            Routine::Unpack => {
                let at::Unpack { packing: bits, out, packed: from } = at::Unpack::AT;
                Self::sealed([packed(from, get(bits))], [list(out, 1)]).in_variant(get(bits))
            }
            Routine::Pack => {
                let at::Pack { bits, count, out, a } = at::Pack::AT;
                Self::sealed([list(a, get(count))], [packed(out, get(count) * get(bits))])
            }
            Routine::Lift => {
                let at::Lift { count, out, numbers } = at::Lift::AT;
                Self::sealed([], [list(out, get(count))])
                    .reading([far_bytes(numbers, get(count) * COEFFICIENTS * size_of::<i16>())])
            }
            // `released.rs` holds the results of these two to their right values.
            Routine::Release => {
                let at::Release { count, out, a, witness } = at::Release::AT;
                let out = far_bytes(out, get(count) * COEFFICIENTS * size_of::<i32>());
                Self::sealed([a, witness].map(|x| list(x, get(count))), [])
                    .declassifying([whole(out), verdict()])
            }
            Routine::Screen => {
                let at::Screen { eta, tiles: n, out, stream } = at::Screen::AT;
                Self::sealed([far_tiles(stream, get(n))], [])
                    .declassifying([whole(far_bytes(out, get(n) * TILE_BYTES))])
                    .in_variant(get(eta))
            }
            Routine::Gather => {
                let at::Gather { eta, tiles: n, out, stream, positions } = at::Gather::AT;
                Self::sealed([far_tiles(stream, get(n))], [list(out, 1)])
                    .reading([bytes(positions, 2 * COEFFICIENTS)])
                    .in_variant(get(eta))
            }
            Routine::Absorb => {
                let at::Absorb { blocks, out, message } = at::Absorb::AT;
                let len = get(blocks) * SHAKE256_BLOCK;
                Self::sealed([far_tiles(message, len.div_ceil(TILE_BYTES))], [tiles(out, 2)])
            }
            Routine::Hash => {
                let at::Hash { blocks, start, out, secret, message } = at::Hash::AT;
                Self::sealed([prefix(secret, get(start) + 32)], [tiles(out, 2)])
                    .reading([bytes(message, get(blocks) * SHAKE256_BLOCK)])
            }
            Routine::Expand => {
                let at::Expand { len, start, tiles, out, seed, .. } = at::Expand::AT;
                expand(1, [len, start, tiles, out, seed])
            }
            Routine::ExpandMany => {
                let at::ExpandMany { len, start, tiles, out, seed, .. } = at::ExpandMany::AT;
                expand(STREAMS, [len, start, tiles, out, seed])
            }
            // It declares no result, so all that it stores unsealed must be public.
            Routine::ExpandPublic => {
                let at::ExpandPublic { blocks, out, seeds, scratch } = at::ExpandPublic::AT;
                let out = far_bytes(out, STREAMS * get(blocks) * SHAKE128_BLOCK);
                // A seed is ρ, and a word with two indices.
                Self::sealed([], [out, far_bytes(scratch, PUBLIC_SCRATCH)])
                    .reading([bytes(seeds, STREAMS * (32 + 8))])
            }
        }
    }
}
