//! Moves private keys between their wrapped and their sealed form.

use crate::layout::{
    Block, Envelope, Routine, Step, Workspace, KEY_TILES, PUBLIC_BYTES, TILE_BYTES,
};
use crate::machine::{public_offset, step, Machine};
use crate::queue::Queue;
use crate::sealed::Sealed;
use core::hint::black_box;
use core::mem::offset_of;
use core::ops::Range;
use tinkey_core::key::{Draft, Nonce, Public, WrappedKey, MAX_ASSOCIATED_LEN};
use tinkey_core::Error;

const BLOCK: usize = size_of::<Block>();
const _: () = assert!(
    size_of::<Envelope>() + MAX_ASSOCIATED_LEN + BLOCK + KEY_TILES * TILE_BYTES <= PUBLIC_BYTES
);

/// The public operands of [`Routine::Wrap`] and [`Routine::Unwrap`].
struct Operands {
    envelope: u16,
    associated_blocks: u32,
    tag: Range<usize>,
    ciphertext: Range<usize>,
}

impl Operands {
    /// Fills in all but the tag and the ciphertext.
    fn new(queue: &mut Queue<'_>, nonce: &Nonce, associated: &[u8], private_len: usize) -> Self {
        let associated_blocks = associated.len().div_ceil(BLOCK).max(1);
        let all = queue.reserve(size_of::<Envelope>() + associated_blocks * BLOCK + private_len);
        let bytes = queue.public(all.clone());
        let mut put =
            |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(offset_of!(Envelope, nonce) + BLOCK - nonce.len(), nonce);
        put(offset_of!(Envelope, lengths), &(8 * associated.len() as u64).to_le_bytes());
        put(offset_of!(Envelope, lengths) + 8, &(8 * private_len as u64).to_le_bytes());
        put(size_of::<Envelope>(), associated);
        let tag = all.start + offset_of!(Envelope, tag);
        Self {
            envelope: public_offset(&all),
            associated_blocks: associated_blocks as u32,
            tag: tag..tag + BLOCK,
            ciphertext: all.end - private_len..all.end,
        }
    }
}

impl Machine<'_> {
    /// The one place for the private part of a key.
    pub(crate) fn private_part(&self, len: usize) -> Sealed<'_> {
        let tiles = len / TILE_BYTES;
        // The assembly checks no bounds, and safe code can change a request after parsing it.
        if !(1..=KEY_TILES).contains(&tiles) {
            self.queue().fail(Error::Malformed);
        }
        self.places.fixed(Workspace::KEY, tiles)
    }

    /// Seals a plaintext key into [`Machine::private_part`], and wipes the copy that this takes.
    pub(crate) fn import(&self, private: &[u8]) -> Result<(), Error> {
        let copy = self
            .load_into(&self.private_part(private.len()), |bytes| bytes.copy_from_slice(private));
        let result = self.finish();
        let mut queue = self.queue();
        let copy = queue.public(copy);
        copy.fill(0);
        black_box(copy);
        result
    }

    /// Opens a wrapped key into [`Machine::private_part`].
    pub(crate) fn unwrap(&self, key: &WrappedKey<'_>) -> Result<Sealed<'_>, Error> {
        let private = self.private_part(key.ciphertext.len());
        let mut queue = self.queue();
        if *key.vault != queue.host.vault() {
            return Err(Error::OtherVault);
        }
        let operands = Operands::new(&mut queue, key.nonce, key.associated, key.ciphertext.len());
        queue.public(operands.tag).copy_from_slice(key.tag);
        queue.public(operands.ciphertext.clone()).copy_from_slice(key.ciphertext);
        queue.push(Step {
            a: operands.envelope,
            b: public_offset(&operands.ciphertext),
            extra: operands.associated_blocks,
            ..step(Routine::Unwrap, private.tiles(), private.offset())
        });
        // declassify: whether the key is authentic.
        queue.run()?.then_some(private).ok_or(Error::DamagedKey)
    }

    /// Wraps [`Machine::private_part`] into `output`.
    pub(crate) fn wrap<'o>(
        &self,
        public: &Public<'_>,
        output: &'o mut [u8],
    ) -> Result<&'o [u8], Error> {
        let private = self.private_part(public.private_len());
        let mut queue = self.queue();
        let mut nonce = Nonce::default();
        queue.host.fill_fresh(&mut nonce);
        let draft = Draft::new(output, &queue.host.vault(), nonce, public)?;
        let operands = Operands::new(&mut queue, &nonce, draft.associated, draft.ciphertext.len());
        queue.push(Step {
            a: operands.envelope,
            b: private.offset(),
            extra: operands.associated_blocks,
            ..step(Routine::Wrap, private.tiles(), public_offset(&operands.ciphertext))
        });
        queue.run()?;
        // declassify: the ciphertext and the tag.
        draft.ciphertext.copy_from_slice(queue.public(operands.ciphertext));
        draft.tag.copy_from_slice(queue.public(operands.tag));
        let len = draft.wrapped_len();
        Ok(&output[..len])
    }
}
