//! AES-256-GCM-SIV (RFC 8452) between a public ciphertext and a sealed plaintext.

use crate::aes::{self, next_blocks};
use crate::asm::{at, Address, Asm, Gpr, Packed, Vector, RBX, RDI, RSI};
use crate::control::VERDICT;
use crate::seal::TILE;
use crate::{master, polyval};
use std::mem::offset_of;
use tinkey_registers::step::at::{Unwrap, Wrap};
use tinkey_registers::step::Operand;
use tinkey_registers::workspace::{Envelope, TILE_BYTES};

/// Points to the envelope.
const ENVELOPE: Gpr = RBX;
const NONCE: Address = at(ENVELOPE).plus(offset_of!(Envelope, nonce));
const LENGTHS: Address = at(ENVELOPE).plus(offset_of!(Envelope, lengths));
const TAG: Address = at(ENVELOPE).plus(offset_of!(Envelope, tag));
const ASSOCIATED: Address = at(ENVELOPE).plus(size_of::<Envelope>());

/// `out = ciphertext`, decrypted. `verdict` = whether the envelope's tag is that of `out`.
///
/// - Bounds: the associated data is padded with zeros. `out` must not be used unless the verdict is 1.
/// - Reads the public `envelope` and `ciphertext`, and the host's master key or `master_key`. Writes
///   `out`. Declassifies the verdict.
pub(super) fn unwrap(asm: &Asm) {
    let Unwrap { tiles, blocks, out, envelope, ciphertext, is_given, master_key } = Unwrap::AT;
    asm.without_round_keys(|| {
        let message = Message::start(asm, [envelope, blocks, is_given, master_key]);
        let counter = message.first_counter();
        let (ciphertext, out) = (asm.point(RSI, ciphertext), asm.point(RDI, out));
        asm.for_each(tiles, || {
            let blocks = next_blocks(asm, &message.key, &counter);
            for (index, block) in blocks.iter().enumerate() {
                block.xor(ciphertext.plus(16 * index));
                message.absorb(block.into());
            }
            asm.seal_slowly(out, blocks);
            asm.add(RSI, TILE_BYTES).add(RDI, TILE);
        });
        let tag = message.tag();
        tag.xor(TAG);
        asm.declassify_is_zero(tag, VERDICT);
    });
}

/// `out = private`, encrypted. The envelope's tag = that of `private`.
///
/// - Bounds: the associated data is padded with zeros.
/// - Reads `private`, the rest of the public `envelope`, and the host's master key or `master_key`.
///   Declassifies the tag, and the public bytes `out`.
pub(super) fn wrap(asm: &Asm) {
    let Wrap { tiles, blocks, out, envelope, private, is_given, master_key } = Wrap::AT;
    asm.without_round_keys(|| {
        let message = Message::start(asm, [envelope, blocks, is_given, master_key]);
        let tile = asm.point(RSI, private);
        asm.for_each(tiles, || {
            asm.unseal_slowly(tile).iter().for_each(|block| message.absorb(block.into()));
            asm.add(RSI, TILE);
        });
        // declassify: the tag.
        asm.vmovdqu_store(TAG, message.tag());

        let counter = message.first_counter();
        let Message { key, hash_key, hash, .. } = message;
        drop((hash_key, hash));
        let (tile, out) = (asm.point(RSI, private), asm.point(RDI, out));
        asm.for_each(tiles, || {
            let blocks = asm.unseal_slowly(tile);
            for (index, keystream) in next_blocks(asm, &key, &counter).iter().enumerate() {
                blocks[index].xor(keystream);
                // declassify: the ciphertext.
                asm.vmovdqu_store(out.plus(16 * index), &blocks[index]);
            }
            asm.add(RSI, TILE).add(RDI, TILE_BYTES);
        });
    });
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
    fn start(asm: &'a Asm, [envelope, blocks, is_given, master_key]: [Operand; 4]) -> Self {
        asm.point(ENVELOPE, envelope);
        let wrapping_key = master::wrapping_key(asm, is_given, master_key);
        // Each block of the three keys is the first halves of two encrypted blocks.
        let halves: [_; 6] = master::labelled(asm, 0, Some(NONCE));
        aes::encrypt(asm, wrapping_key.each_ref(), &halves.each_ref());
        for [low, high] in halves.as_chunks().0 {
            asm.vpunpcklqdq(low, low, high);
        }
        let [hash_key, hash, key_low, _, key_high, _] = halves;
        hash.clear();
        let message = Self { asm, key: [key_low, key_high], hash_key, hash };

        asm.lea(RSI, ASSOCIATED);
        asm.for_each(blocks, || {
            message.absorb(at(RSI).into());
            asm.add(RSI, 16);
        });
        message
    }

    /// `hash = (hash + block) hash_key`, in POLYVAL's field.
    fn absorb(&self, block: Packed<'_>) {
        let Self { asm, hash_key, hash, .. } = self;
        hash.xor(block);
        polyval::multiply(asm, [hash, hash, hash_key].map(Vector::xmm));
    }

    /// Turns the hash into the tag.
    fn tag(&self) -> &Vector<'a> {
        let Self { asm, key, hash, .. } = self;
        self.absorb(LENGTHS.into());
        let (nonce, low_127_bits) = (&asm.vector(), asm.constant(&[u64::MAX, u64::MAX >> 1]));
        asm.vmovdqu(nonce, NONCE).vpsrldq(nonce, nonce, 4);
        asm.vpxor(hash, hash, nonce).vpand(hash, hash, low_127_bits);
        aes::encrypt(asm, key.each_ref(), &[hash]);
        hash
    }

    /// The envelope's tag with its top bit set.
    fn first_counter(&self) -> Vector<'a> {
        let (counter, top_bit) = (self.asm.vector(), self.asm.constant(&[0, 1 << 63]));
        self.asm.vmovdqu(&counter, TAG).vpor(&counter, &counter, top_bit);
        counter
    }
}
