//! The client's and the gate's checks of a decrypted block.
//!
//! Each kind of block is set against one without a separator. That is the kind on which a careless
//! check works longest, so the planted leak shows in every row.

use crate::clock;
use crate::experiment::Row;
use crate::sampling::Subject;
use fastrand::Rng;
use openssl::sha::{sha256, Sha256};
use std::hint::black_box;
use std::slice::Chunks;
use tinkey::rsa_encryption::{check, decode};
use tinkey::{Hash, Oaep, Padding};
use tinkey_core::gate::Gate;
use tinkey_core::padding::{is_message, Scheme};
use tinkey_engine::ProcessGate;

/// The length of a block of RSA-2048.
const LEN: usize = 256;
const HASH_LEN: usize = 32;
/// The length of TLS's premaster secret.
const MESSAGE_LEN: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    NoSeparator,
    FirstByte,
    /// The wrong type of block in PKCS#1 v1.5, and the wrong hash of the label in OAEP.
    Header,
    /// One that comes too early in PKCS#1 v1.5, and one of the wrong value in OAEP.
    Separator,
    Zeros,
    Random,
    /// With a message of this length.
    Valid(usize),
}

pub fn rows() -> Vec<Row> {
    let paddings = [
        ("pkcs1", Padding::Pkcs1v15, "wrong type", "early separator", LEN - 11),
        (
            "oaep",
            Padding::Oaep(Oaep::new(Hash::Sha256)),
            "wrong label",
            "wrong separator",
            LEN - 2 * HASH_LEN - 2,
        ),
    ];
    let rows = paddings.into_iter().flat_map(|(name, padding, header, separator, longest)| {
        let kinds = [
            ("wrong first byte", Kind::FirstByte),
            (header, Kind::Header),
            (separator, Kind::Separator),
            ("zeros", Kind::Zeros),
            ("random bytes", Kind::Random),
            ("valid", Kind::Valid(MESSAGE_LEN)),
            ("valid and longest", Kind::Valid(longest)),
        ];
        let row = move |(what, kind): (&str, Kind), (checker, by_gate)| {
            let padding = padding.clone();
            Row::new(format!("{checker} {name}, {what}"), move |rng| Check {
                by_gate,
                ..Check::new(padding, kind, rng)
            })
        };
        [("padding", false), ("gate", true)]
            .into_iter()
            .flat_map(move |checker| kinds.map(|kind| row(kind, checker)))
    });
    rows.collect()
}

struct Check {
    padding: Padding,
    by_gate: bool,
    /// The kind of each class.
    kinds: [Kind; 2],
    label_hash: [u8; HASH_LEN],
    batch: Vec<[u8; LEN]>,
    /// The block that is being checked.
    block: [u8; LEN],
}

impl Check {
    /// Makes sure that the client takes each class's blocks for what they are meant to be.
    fn new(padding: Padding, kind: Kind, rng: &mut Rng) -> Self {
        let mut subject = Self {
            padding,
            by_gate: false,
            kinds: [kind, Kind::NoSeparator],
            label_hash: sha256(b""),
            batch: Vec::new(),
            block: [0; LEN],
        };
        for (class, kind) in subject.kinds.into_iter().enumerate() {
            let mut block = subject.input(class, rng);
            let len = decode(&subject.padding, &mut block).ok().map(<[u8]>::len);
            assert_eq!(len, if let Kind::Valid(len) = kind { Some(len) } else { None }, "{kind:?}");
            assert_eq!(subject.careless_check(&block), len, "{kind:?}");
        }
        subject
    }

    /// The planted leak: a check of an unmasked block that stops at the first thing that is wrong.
    fn careless_check(&self, block: &[u8]) -> Option<usize> {
        let rest = if self.padding == Padding::Pkcs1v15 {
            let rest = block.strip_prefix(&[0, 2])?;
            let filler = rest.iter().position(|&byte| byte == 0).filter(|&len| len >= 8)?;
            &rest[filler + 1..]
        } else {
            let rest = block.strip_prefix(&[0])?[HASH_LEN..].strip_prefix(&self.label_hash)?;
            rest[rest.iter().position(|&byte| byte != 0)?..].strip_prefix(&[1])?
        };
        Some(rest.len())
    }
}

impl Subject for Check {
    fn input(&mut self, class: usize, rng: &mut Rng) -> Vec<u8> {
        let (kind, mut block) = (self.kinds[class], vec![0; LEN]);
        if kind == Kind::Zeros {
            return block;
        }
        rng.fill(&mut block);
        if kind == Kind::Random {
            // One random block in 100,000 would be valid otherwise.
            block[1] |= 1;
            return block;
        }
        block[0] = if kind == Kind::FirstByte { rng.u8(1..) } else { 0 };
        let separator = match kind {
            Kind::NoSeparator => LEN,
            Kind::Valid(len) => LEN - len - 1,
            _ => LEN - MESSAGE_LEN - 1,
        };
        if self.padding == Padding::Pkcs1v15 {
            pad_pkcs1v15(&mut block, kind, separator, rng);
        } else {
            pad_oaep(&mut block, kind, separator, &self.label_hash);
        }
        block
    }

    fn load(&mut self, inputs: Chunks<'_, u8>) -> usize {
        self.batch = inputs.map(|block| block.try_into().expect("a whole block")).collect();
        1
    }

    /// Two invalid kinds are timed up to the error. A valid one is timed only up to the verdict,
    /// which is public from there on. Both ways run the same machine code, as `check` is not inlined.
    fn time(&mut self, input: usize, _: usize) -> i64 {
        self.block = self.batch[input];
        let block = &mut self.block[..];
        if self.by_gate {
            clock::time(|| {
                black_box(is_message(ProcessGate::DIGEST, black_box(block), Scheme::Unnamed))
            })
            .0
        } else if matches!(self.kinds[0], Kind::Valid(_)) {
            clock::time(|| black_box(check(&self.padding, black_box(block)))).0
        } else {
            clock::time(|| black_box(decode(&self.padding, black_box(block)))).0
        }
    }

    fn time_leak(&self, _: usize) -> i64 {
        clock::time(|| black_box(self.careless_check(black_box(&self.block)))).0
    }
}

fn pad_pkcs1v15(block: &mut [u8], kind: Kind, separator: usize, rng: &mut Rng) {
    block[1] = if kind == Kind::Header { 1 } else { 2 };
    block[2..separator].iter_mut().for_each(|byte| *byte = (*byte).max(1));
    let separator = if kind == Kind::Separator { rng.usize(2..10) } else { separator };
    if let Some(byte) = block.get_mut(separator) {
        *byte = 0;
    }
}

fn pad_oaep(block: &mut [u8], kind: Kind, separator: usize, label_hash: &[u8; HASH_LEN]) {
    if kind != Kind::Header {
        block[1 + HASH_LEN..][..HASH_LEN].copy_from_slice(label_hash);
    }
    block[1 + 2 * HASH_LEN..separator].fill(0);
    if let Some(byte) = block.get_mut(separator) {
        *byte = if kind == Kind::Separator { 2 } else { 1 };
    }
    let (seed, data) = block[1..].split_at_mut(HASH_LEN);
    mask(seed, data);
    mask(data, seed);
}

/// XORs `bytes` with MGF1 of `seed`.
fn mask(seed: &[u8], bytes: &mut [u8]) {
    for (chunk, counter) in bytes.chunks_mut(HASH_LEN).zip(0u32..) {
        let mut hash = Sha256::new();
        hash.update(seed);
        hash.update(&counter.to_be_bytes());
        chunk.iter_mut().zip(hash.finish()).for_each(|(byte, mask)| *byte ^= mask);
    }
}
