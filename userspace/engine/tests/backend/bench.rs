//! A test bench for single routines. It seals and unseals with the `aes` crate.

use crate::keys::{engine_parts, MASTER_KEY};
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::Aes128;
use num_bigint::BigUint;
use std::mem::offset_of;
use tinkey_core::subkey::SEAL;
use tinkey_oracle::master::{encrypt, subkey};
use tinkey_registers::layout::{Frame, Routine, Step, Tile, TILE_BYTES};
use tinkey_registers::Workspace;

pub const TILE: usize = size_of::<Tile>();

/// The parts of a workspace that only the assembly and the backend should touch.
pub struct Raw(pub *mut Workspace);

impl Raw {
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the pointer is to a live workspace that nothing else uses now. The tests write
        // only bytes that any value is valid for.
        unsafe { std::slice::from_raw_parts_mut(self.0.cast(), size_of::<Workspace>()) }
    }

    pub fn frame(&mut self) -> &mut Frame {
        // SAFETY: as in `bytes`.
        unsafe { &mut *self.0.byte_add(Workspace::FRAME).cast() }
    }

    pub fn step(&mut self, offset: u32) -> &mut Step {
        // SAFETY: as in `bytes`, and callers pass the offset of a step.
        unsafe { &mut *self.0.byte_add(offset as usize).cast() }
    }
}

/// Runs one step at a time, on numbers in the workspace's tiles.
pub struct Bench {
    workspace: Box<Workspace>,
    cipher: Aes128,
    counter: u128,
}

/// The offset of operand `index`, each with room for 16 tiles, clear of scratch and table.
pub fn place(index: usize) -> u16 {
    (Workspace::SCRATCH + 16 * TILE * (1 + index)) as u16
}

/// A step whose result and operands are places 0 to 3.
pub fn step(routine: Routine, tiles: usize, extra: usize) -> Step {
    Step {
        routine,
        tiles: tiles as u16,
        out: place(0),
        a: place(1),
        b: place(2),
        c: place(3),
        extra: extra as u32,
    }
}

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

    pub fn seal(&mut self, offset: u16, tiles: usize, number: &BigUint) {
        let mut bytes = number.to_bytes_le();
        assert!(bytes.len() <= tiles * TILE_BYTES);
        bytes.resize(tiles * TILE_BYTES, 0);
        for (index, data) in bytes.chunks_mut(TILE_BYTES).enumerate() {
            self.counter += 4;
            self.apply_keystream(self.counter, data);
            let tile = [&self.counter.to_le_bytes(), &*data].concat();
            self.raw().bytes()[usize::from(offset) + index * TILE..][..TILE].copy_from_slice(&tile);
        }
    }

    pub fn unseal(&mut self, offset: u16, tiles: usize) -> BigUint {
        let sealed = self.raw().bytes()[offset.into()..][..tiles * TILE].to_vec();
        let plain = sealed.chunks(TILE).flat_map(|tile| {
            let mut data = tile[offset_of!(Tile, blocks)..].to_vec();
            self.apply_keystream(u128::from_le_bytes(*tile.first_chunk().unwrap()), &mut data);
            data
        });
        BigUint::from_bytes_le(&plain.collect::<Vec<_>>())
    }

    /// Runs `step` on `operands` in places 1 and up, and returns the verdict.
    pub fn run(&mut self, step: Step, operands: &[&BigUint]) -> bool {
        for (index, operand) in operands.iter().enumerate() {
            self.seal(place(1 + index), step.tiles.into(), operand);
        }
        let (mut raw, (custody, words)) = (self.raw(), engine_parts());
        let first = Workspace::STEPS as u32;
        *raw.step(first) = step;
        (raw.frame().next, raw.frame().end) = (first, first + size_of::<Step>() as u32);
        assert_eq!(tinkey_engine::missing_cpu_feature(), None);
        // SAFETY: the CPU has the features, and every place lies inside the workspace.
        unsafe { tinkey_engine::tinkey_slice(raw.0, &custody, &words) };
        let frame = raw.frame();
        assert_eq!((frame.key_is_right, frame.next), (1, frame.end));
        frame.verdict == 1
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
