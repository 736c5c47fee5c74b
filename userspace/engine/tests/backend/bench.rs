//! A test bench for single routines. It seals and unseals with the `aes` crate.

use crate::keys::{engine_parts, MASTER_KEY};
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::Aes128;
use num_bigint::BigUint;
use std::fmt::Display;
use std::mem::offset_of;
use tinkey_core::subkey::SEAL;
use tinkey_leakcheck::{Finding, Program, Tracer};
use tinkey_oracle::master::{encrypt, subkey};
use tinkey_registers::step::{Routine, Step};
use tinkey_registers::workspace::{Control, Cursor, Entry, Tile, TILE_BYTES};
use tinkey_registers::{Features, Slice, Workspace};

pub const TILE: usize = size_of::<Tile>();

/// The parts of a workspace that only the assembly and the backend should touch.
pub struct Raw(pub *mut Workspace);

impl Raw {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the pointer is to a live workspace that nothing else uses now. The tests write
        // only bytes that any value is valid for.
        unsafe { std::slice::from_raw_parts_mut(self.0.cast(), size_of::<Workspace>()) }
    }

    pub fn control(&mut self) -> &mut Control {
        // SAFETY: as in `bytes`.
        unsafe { &mut *self.0.byte_add(Workspace::CONTROL).cast() }
    }

    pub fn entry(&mut self, offset: usize) -> &mut Entry {
        // SAFETY: as in `bytes`, and callers pass the offset of a step.
        unsafe { &mut *self.0.byte_add(offset).cast() }
    }
}

/// Offers each step of `slice` by its offset, with the cursor set so that the assembly runs only that.
pub fn step_by_step(slice: &Slice<'_>, mut each: impl FnMut(&mut Raw, usize)) {
    let mut raw = Raw(slice.as_mut_ptr());
    let Cursor { next, end, .. } = raw.control().cursor;
    for offset in (next.into()..end as usize).step_by(size_of::<Entry>()) {
        raw.control().cursor = Cursor::new(offset, 1);
        each(&mut raw, offset);
    }
}

pub fn routine(step: &Step) -> Routine {
    Routine::of(step).unwrap().0
}

/// A step of a routine's first form, with these operands.
macro_rules! step {
    ($routine:ident { $($operand:ident $(: $value:expr)?),* }) => {{
        use tinkey_registers::step::{at, Routine, Step};
        Step::new(Routine::$routine.opcode(Routine::$routine.forms()[0]))
            $(.with(at::$routine::AT.$operand, step!(@value $operand $($value)?)))*
    }};
    (@value $operand:ident) => { $operand };
    (@value $operand:ident $value:expr) => { $value };
}
pub(crate) use step;

/// How many cases to run of a routine for `features`: `count`, or a tenth of it if the routine has to
/// be emulated, which this then says.
pub fn cases_for(features: Features, count: usize, what: impl Display) -> usize {
    if features <= tinkey_engine::features() {
        return count * crate::scale();
    }
    let why =
        format_args!("it lacks {}, so a tenth of the cases run in an emulator", features.name());
    tinkey_oracle::skip(format_args!("running {what} on this CPU"), why);
    count * crate::scale() / 10
}

/// Runs one step at a time, on numbers in the workspace's tiles. A routine that this CPU cannot run
/// goes to the leak checker's emulator.
pub struct Bench {
    workspace: Box<Workspace>,
    cipher: Aes128,
    counter: u128,
}

/// The offset of place `index`, which has room for 16 tiles.
const fn place(index: usize) -> usize {
    Workspace::BODY + 16 * TILE * index
}

pub const OUT: usize = place(0);
/// Where [`Bench::run`] puts its operands.
pub const A: usize = place(1);
pub const B: usize = place(2);
pub const C: usize = place(3);
/// Two more places.
pub const D: usize = place(4);
pub const SCRATCH: usize = place(5);
/// Room for 128 tiles.
pub const TABLE: usize = place(6);

impl Bench {
    pub fn new() -> Self {
        // The workspace's fresh bytes and count are zeros.
        let key = encrypt(&subkey(&MASTER_KEY, SEAL), [0; 16]);
        Self { workspace: Box::default(), cipher: Aes128::new(&key.into()), counter: 1 << 64 }
    }

    pub fn raw(&mut self) -> Raw {
        Raw(&mut *self.workspace)
    }

    fn apply_keystream(&self, counter: u128, data: &mut [u8]) {
        for (block, counter) in data.chunks_mut(16).zip(counter..) {
            let mut keystream = counter.to_le_bytes().into();
            self.cipher.encrypt_block(&mut keystream);
            block.iter_mut().zip(keystream).for_each(|(byte, key)| *byte ^= key);
        }
    }

    pub fn seal(&mut self, offset: usize, tiles: usize, number: &BigUint) {
        let mut bytes = number.to_bytes_le();
        assert!(bytes.len() <= tiles * TILE_BYTES);
        bytes.resize(tiles * TILE_BYTES, 0);
        for (index, data) in bytes.chunks_mut(TILE_BYTES).enumerate() {
            self.counter += 4;
            self.apply_keystream(self.counter, data);
            let tile = [&self.counter.to_le_bytes(), &*data].concat();
            self.raw().bytes()[offset + index * TILE..][..TILE].copy_from_slice(&tile);
        }
    }

    pub fn unseal(&mut self, offset: usize, tiles: usize) -> BigUint {
        let sealed = self.raw().bytes()[offset..][..tiles * TILE].to_vec();
        let plain = sealed.chunks(TILE).flat_map(|tile| {
            let mut data = tile[offset_of!(Tile, blocks)..].to_vec();
            self.apply_keystream(u128::from_le_bytes(*tile.first_chunk().unwrap()), &mut data);
            data
        });
        BigUint::from_bytes_le(&plain.collect::<Vec<_>>())
    }

    /// Runs `step` on `operands` of `tiles` each, in the places [`A`] and up. Returns the verdict.
    pub fn run(&mut self, step: Step, tiles: usize, operands: &[&BigUint]) -> bool {
        for (index, operand) in operands.iter().enumerate() {
            self.seal(place(1 + index), tiles, operand);
        }
        assert!(self.accepts(step), "the assembly refused {step:?}");
        self.raw().control().verdict == 1
    }

    /// Runs `step`, and returns whether it came to its end. If not, it was refused.
    pub fn accepts(&mut self, step: Step) -> bool {
        let features = self.queue(step);
        assert_eq!(tinkey_engine::missing_cpu_feature(), None);
        if features <= tinkey_engine::features() {
            let (custody, words) = engine_parts();
            // SAFETY: the CPU has the features, and every place lies inside the workspace.
            unsafe { tinkey_engine::tinkey_slice(self.raw().0, &custody, &words) };
        } else {
            self.emulate(features).unwrap_or_else(|finding| panic!("{finding}"));
        }
        let mut raw = self.raw();
        let control = raw.control();
        assert_eq!((control.key_is_right, control.refused == 0), (1, control.cursor.left == 0));
        control.refused == 0
    }

    /// Makes `step` the only one in the queue, and returns the features that it needs.
    pub fn queue(&mut self, step: Step) -> Features {
        let mut raw = self.raw();
        *raw.entry(Workspace::STEPS) = step.0;
        (raw.control().cursor, raw.control().refused) = (Cursor::new(Workspace::STEPS, 1), 0);
        let features = Routine::of(&step).map_or(Features::Baseline, |(_, form)| form);
        raw.control().allow(features);
        features
    }

    /// Runs the queue in the leak checker, as a CPU with just these features would.
    pub fn emulate(&mut self, features: Features) -> Result<(), Finding> {
        let mut tracer = Tracer::new(Program::linked(), 0);
        tracer.use_features(features);
        tracer.emulate(&mut self.workspace)
    }
}

/// A number of `limbs` limbs, most of them next to a carry: runs of 0, 1, 2^63 and 2^64 - 1.
pub fn awkward(rng: &mut fastrand::Rng, limbs: usize) -> BigUint {
    const EDGES: [u64; 8] = [0, 1, 2, 1 << 63, u64::MAX >> 1, u64::MAX - 1, u64::MAX, u64::MAX];
    let (run, random) = (1 << rng.u32(..8), rng.u32(..4));
    let mut limb = u64::MAX;
    let bytes = (0..limbs).flat_map(|_| {
        if rng.u32(..run) == 0 {
            limb =
                if rng.u32(..4) < random { rng.u64(..) } else { EDGES[rng.usize(..EDGES.len())] };
        }
        limb.to_le_bytes()
    });
    BigUint::from_bytes_le(&bytes.collect::<Vec<_>>())
}
