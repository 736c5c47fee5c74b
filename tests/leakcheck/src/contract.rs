//! The checker's own list of what each routine reads, writes and may declassify.

use std::mem::offset_of;
use std::ops::Range;
use tinkey_core::MasterKey;
use tinkey_registers::layout::{
    Block, Envelope, Frame, Routine, Step, Tile, Workspace, MAX_TILES, TILE_BYTES, WINDOW_BITS,
};

const SHA512_BLOCK: usize = 128;

/// Bytes of the workspace.
pub(crate) type Span = Range<usize>;

/// Where a field of the frame lies in the workspace.
macro_rules! frame {
    ($field:ident) => {
        tinkey_registers::Workspace::FRAME
            + std::mem::offset_of!(tinkey_registers::layout::Frame, $field)
    };
}
pub(crate) use frame;

/// A place that may take a marked value, once in each run of a step.
pub(crate) struct Declared {
    pub(crate) span: Span,
    /// The largest value that one store may put there.
    pub(crate) limit: u64,
}

fn bit(offset: usize) -> Declared {
    Declared { span: bytes(offset, size_of::<u32>()), limit: 1 }
}

fn whole(span: Span) -> Declared {
    Declared { span, limit: u64::MAX }
}

fn bytes(offset: impl Into<usize>, len: usize) -> Span {
    let start = offset.into();
    start..start + len
}

fn tiles(offset: impl Into<usize>, count: usize) -> Span {
    bytes(offset, count * size_of::<Tile>())
}

/// What may be written while a step runs, or while none does.
#[derive(Default)]
pub(crate) struct Contract {
    pub(crate) inputs: Vec<Span>,
    pub(crate) outputs: Vec<Span>,
    pub(crate) declared: Vec<Declared>,
    /// The master key that the step brings along, if any.
    pub(crate) master_key: Span,
}

impl Contract {
    pub(crate) fn of(step: Option<&Step>) -> Self {
        let mut contract = step.map(Self::of_routine).unwrap_or_default();
        let block = size_of::<Block>();
        contract.inputs.extend([
            bytes(frame!(fresh), block),
            bytes(frame!(count), block),
            bytes(frame!(end), size_of::<u32>()),
            contract.master_key.clone(),
        ]);
        contract.outputs.extend([
            bytes(Workspace::FRAME, size_of::<Frame>()),
            tiles(Workspace::SCRATCH, 2 * MAX_TILES),
        ]);
        contract.outputs.extend(contract.declared.iter().map(|declared| declared.span.clone()));
        contract
    }

    /// What each slice may declassify before its first step.
    pub(crate) fn key_check() -> Declared {
        bit(frame!(key_is_right))
    }

    fn of_routine(step: &Step) -> Self {
        let &Step { out, a, b, c, extra, .. } = step;
        let width = usize::from(step.tiles);
        // An operand that a step does not use is zero.
        let number = |offset: u16| tiles(offset, if offset == 0 { 0 } else { width });
        let plain = |offset: u16| bytes(offset, width * TILE_BYTES);
        let verdict = || bit(frame!(verdict));
        let tag = bytes(usize::from(a) + offset_of!(Envelope, tag), size_of::<Block>());
        let envelope = bytes(a, size_of::<Envelope>() + extra as usize * size_of::<Block>());

        let (inputs, outputs, declared) = match step.routine {
            Routine::Square | Routine::Multiply | Routine::SquareVaes | Routine::MultiplyVaes => {
                let inputs = vec![number(a), number(b), number(c), tiles(extra as u16, 1)];
                (inputs, vec![number(out)], vec![])
            }
            Routine::Select => {
                let entry = |index: u16| number(a.wrapping_add(index * b.wrapping_sub(a)));
                let index = tiles(c, (extra as usize & 0xffff) / (8 * TILE_BYTES) + 1);
                (
                    (0..1 << (extra >> 16)).map(entry).chain([index]).collect(),
                    vec![number(out)],
                    vec![],
                )
            }
            Routine::Windows => {
                let table = tiles(Workspace::TABLE, width << WINDOW_BITS);
                (vec![number(a), number(b), number(c), table], vec![number(out)], vec![])
            }
            Routine::Add | Routine::Subtract => {
                (vec![number(a), number(b)], vec![number(out), tiles(c, 1)], vec![])
            }
            Routine::Product => (vec![number(a), number(b)], vec![tiles(out, 2 * width)], vec![]),
            Routine::Load => (vec![plain(a)], vec![number(out)], vec![]),
            Routine::Inverse | Routine::Sieve => (vec![number(a)], vec![tiles(out, 1)], vec![]),
            Routine::IsZero => (vec![number(a)], vec![], vec![verdict()]),
            Routine::Reveal => {
                (vec![number(a), number(b)], vec![], vec![whole(plain(out)), verdict()])
            }
            Routine::Unwrap => (vec![envelope, plain(b)], vec![number(out)], vec![verdict()]),
            Routine::Wrap => {
                let inputs = vec![envelope.start..tag.start, tag.end..envelope.end, number(b)];
                (inputs, vec![plain(out)], vec![whole(tag)])
            }
            Routine::Identify => (vec![bytes(a, size_of::<Block>())], vec![], vec![verdict()]),
            Routine::Draw => (vec![], vec![number(out)], vec![]),
            Routine::Mask => {
                (vec![tiles(a, 1), tiles(b, 1), tiles(c, 1)], vec![tiles(out, 1)], vec![])
            }
            Routine::Compress => {
                let blocks = bytes(b, extra as usize * SHA512_BLOCK);
                (vec![tiles(a, 1), blocks, tiles(c, 1)], vec![tiles(out, 1)], vec![])
            }
            Routine::Comb => (vec![tiles(a, 1)], vec![tiles(out, 3)], vec![]),
            Routine::Ladder => {
                (vec![tiles(a, 4), tiles(b, 1), tiles(c, 1)], vec![tiles(out, 4)], vec![])
            }
            Routine::Divide => (vec![number(a), tiles(b, 1)], vec![number(out)], vec![]),
        };
        let takes_key = matches!(step.routine, Routine::Unwrap | Routine::Wrap | Routine::Identify);
        let master_key = bytes(c, if takes_key && c != 0 { size_of::<MasterKey>() } else { 0 });
        Self { inputs, outputs, declared, master_key }
    }
}
