//! AES-256-GCM-SIV (RFC 8452) between a public ciphertext and a sealed plaintext.

use crate::asm::{at, emit, Address, Asm, Vector};
use crate::draw::next_blocks;
use crate::frame::{field, Local, Operand};
use crate::seal::TILE;
use crate::{aes, master};
use std::fmt::Display;
use std::mem::offset_of;
use tinkey_registers::layout::{Envelope, TILE_BYTES};

/// `out` = the ciphertext at `b`, decrypted. The verdict is whether the tag is right.
pub(crate) fn unwrap(asm: &Asm) {
    let message = Message::start(asm);
    let counter = message.first_counter();
    asm.point("rsi", Operand::B);
    asm.point("rdi", Operand::Out);
    asm.for_each_tile(|| {
        let blocks = next_blocks(asm, &message.key, &counter);
        for (index, block) in blocks.iter().enumerate() {
            let ciphertext = at("rsi").plus(16 * index);
            emit!(asm, "vpxor {block}, {block}, {ciphertext}");
            message.absorb(block);
        }
        asm.seal_slowly(&at("rdi"), blocks);
        emit!(asm, "add rsi, {TILE_BYTES}", "add rdi, {TILE}");
    });
    let (tag, claimed) = (message.tag(), envelope(offset_of!(Envelope, tag)));
    emit!(asm, "vpxor {tag}, {tag}, {claimed}");
    asm.declassify_is_zero(tag, &field!(verdict));
}

/// The public bytes at `out` = `b`, encrypted. The tag goes to the envelope.
pub(crate) fn wrap(asm: &Asm) {
    let message = Message::start(asm);
    asm.point("rsi", Operand::B);
    asm.for_each_tile(|| {
        asm.unseal_slowly(&at("rsi")).iter().for_each(|block| message.absorb(block));
        emit!(asm, "add rsi, {TILE}");
    });
    let (tag, result) = (message.tag(), envelope(offset_of!(Envelope, tag)));
    // declassify: the tag.
    emit!(asm, "vmovdqu {result}, {tag}");

    let counter = message.first_counter();
    let Message { key, hash_key, hash, .. } = message;
    drop((hash_key, hash));
    asm.point("rsi", Operand::B);
    asm.point("rdi", Operand::Out);
    asm.for_each_tile(|| {
        let blocks = asm.unseal_slowly(&at("rsi"));
        for (index, keystream) in next_blocks(asm, &key, &counter).iter().enumerate() {
            let (block, ciphertext) = (&blocks[index], at("rdi").plus(16 * index));
            // declassify: the ciphertext.
            emit!(asm, "vpxor {block}, {block}, {keystream}", "vmovdqu {ciphertext}, {block}");
        }
        emit!(asm, "add rsi, {TILE}", "add rdi, {TILE_BYTES}");
    });
}

/// A field of the envelope, which `rbx` points to.
fn envelope(offset: usize) -> Address {
    at("rbx").plus(offset)
}

/// The keys of one message, and its POLYVAL so far.
struct Message<'a> {
    asm: &'a Asm,
    key: [Vector<'a>; 2],
    hash_key: Vector<'a>,
    hash: Vector<'a>,
}

impl<'a> Message<'a> {
    /// Derives the keys from the nonce, and absorbs the associated data.
    fn start(asm: &'a Asm) -> Self {
        asm.point("rbx", Operand::A);
        let wrapping_key = master::wrapping_key(asm);
        let halves: [_; 6] = master::labelled(asm, 0, Some(&envelope(offset_of!(Envelope, nonce))));
        aes::encrypt(asm, &wrapping_key, &halves.each_ref());
        for [low, high] in halves.as_chunks().0 {
            emit!(asm, "vpunpcklqdq {low}, {low}, {high}");
        }
        let [hash_key, hash, key_low, _, key_high, _] = halves;
        hash.clear();
        let message = Self { asm, key: [key_low, key_high], hash_key, hash };

        let (associated, blocks, left) =
            (envelope(size_of::<Envelope>()), field!(step.extra), Local::Inner);
        emit!(asm, "lea rsi, {associated}", "mov eax, dword ptr {blocks}", "mov {left}, rax");
        asm.repeat(left, || {
            message.absorb(at("rsi"));
            emit!(asm, "add rsi, 16");
        });
        message
    }

    /// `hash = (hash + block) hash_key / x^128`, modulo x^128 + x^127 + x^126 + x^121 + 1.
    fn absorb(&self, block: impl Display) {
        let Self { asm, hash_key, hash, .. } = self;
        let [low, middle, part] = &asm.vectors();
        emit!(asm, "vpxor {hash}, {hash}, {block}", "vpclmulqdq {low}, {hash}, {hash_key}, 0x00");
        emit!(
            asm,
            "vpclmulqdq {middle}, {hash}, {hash_key}, 0x01",
            "vpclmulqdq {part}, {hash}, {hash_key}, 0x10"
        );
        emit!(
            asm,
            "vpclmulqdq {hash}, {hash}, {hash_key}, 0x11",
            "vpxor {middle}, {middle}, {part}"
        );
        emit!(asm, "vpslldq {part}, {middle}, 8", "vpxor {low}, {low}, {part}");
        emit!(asm, "vpsrldq {part}, {middle}, 8", "vpxor {hash}, {hash}, {part}");
        // Montgomery reduction, 64 bits at a time.
        let polynomial = asm.constant(&[0xc200_0000_0000_0000, 0]);
        for _ in 0..2 {
            emit!(
                asm,
                "vpclmulqdq {part}, {low}, {polynomial}, 0x00",
                "vpshufd {low}, {low}, 0x4e",
                "vpxor {low}, {low}, {part}"
            );
        }
        emit!(asm, "vpxor {hash}, {hash}, {low}");
    }

    /// Turns the hash into the tag.
    fn tag(&self) -> &Vector<'a> {
        let Self { asm, key, hash, .. } = self;
        self.absorb(envelope(offset_of!(Envelope, lengths)));
        let [nonce] = &asm.vectors();
        let (padded_nonce, low_127_bits) =
            (envelope(offset_of!(Envelope, nonce)), asm.constant(&[u64::MAX, u64::MAX >> 1]));
        emit!(asm, "vmovdqu {nonce}, {padded_nonce}", "vpsrldq {nonce}, {nonce}, 4");
        emit!(asm, "vpxor {hash}, {hash}, {nonce}", "vpand {hash}, {hash}, {low_127_bits}");
        aes::encrypt(asm, key, &[hash]);
        hash
    }

    /// The envelope's tag with its top bit set.
    fn first_counter(&self) -> Vector<'a> {
        let [counter] = self.asm.vectors();
        let (tag, top_bit) =
            (envelope(offset_of!(Envelope, tag)), self.asm.constant(&[0, 1 << 63]));
        emit!(self.asm, "vmovdqu {counter}, {tag}", "vpor {counter}, {counter}, {top_bit}");
        counter
    }
}
