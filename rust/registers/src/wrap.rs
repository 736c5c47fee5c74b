//! Moves the private part of a key between its plain, its wrapped and its sealed form.

use crate::machine::Machine;
use crate::place::{Bytes, Sealed};
use crate::queue::Queue;
use crate::step::{typed, MAX_KEY_TILES};
use crate::strings::copy_start;
use crate::workspace::{Block, Envelope, TILE_BYTES};
use core::hint::black_box;
use core::mem::offset_of;
use core::ops::Range;
use tinkey_core::key::{max_associated_len, Draft, Nonce, Public, Tag, WrappedKey};
use tinkey_core::policy::Terms;
use tinkey_core::{lattice, rsa, Error, MasterKey, VaultId};

const BLOCK: usize = size_of::<Block>();
/// Where the tag lies in an envelope.
const TAG: Range<usize> = offset_of!(Envelope, tag)..offset_of!(Envelope, tag) + size_of::<Tag>();

/// The public bytes that wrapping or unwrapping takes, for any key but those of ML-DSA and ML-KEM.
pub(crate) const MAX_PUBLIC_BYTES: usize = public_bytes(rsa::MAX_PUBLIC_LEN, MAX_KEY_TILES);
/// The same for any key at all. Those of ML-DSA take the most, because their public parts are so long.
pub(crate) const LATTICE_PUBLIC_BYTES: usize =
    public_bytes(lattice::MAX_PUBLIC_LEN, lattice::PRIVATE_LEN / TILE_BYTES);
const _: () = assert!(MAX_PUBLIC_BYTES <= LATTICE_PUBLIC_BYTES);

const fn public_bytes(public_len: usize, key_tiles: usize) -> usize {
    size_of::<MasterKey>()
        + size_of::<Envelope>()
        + max_associated_len(public_len).next_multiple_of(BLOCK)
        + key_tiles * TILE_BYTES
}

/// Where a key is to be wrapped, and on what terms. Without any, it is of version 1.
pub(crate) struct Destination<'o, 't> {
    pub(crate) output: &'o mut [u8],
    pub(crate) terms: Option<Terms<'t>>,
}

/// The master key that a key is wrapped under.
#[derive(Clone, Copy)]
pub(crate) enum Under<'a> {
    /// The one in the host's debug registers.
    Host,
    /// One that a rewrap has brought along in RAM.
    Given(&'a MasterKey),
}

impl Under<'_> {
    /// The public bytes that it takes.
    fn len(self) -> usize {
        match self {
            Self::Host => 0,
            Self::Given(master_key) => master_key.len(),
        }
    }

    /// Runs the step that `push` queues, while any given master key lies in `room`. Returns the
    /// verdict.
    fn run(
        self,
        queue: &mut Queue<'_>,
        room: &Bytes,
        push: impl FnOnce(&mut Queue<'_>, bool),
    ) -> Result<bool, Error> {
        if let Self::Given(master_key) = self {
            copy_bytewise(queue.open(room).first_chunk_mut().ok_or(Error::Fault)?, master_key);
        }
        push(queue, matches!(self, Self::Given(_)));
        let verdict = queue.run();
        wipe(&mut queue.open(room));
        verdict
    }
}

/// An interrupt leaves the registers on a stack, so no register may hold more than a byte of a key.
fn copy_bytewise(to: &mut MasterKey, from: &MasterKey) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = black_box(*from));
}

pub(crate) fn wipe(bytes: &mut [u8]) {
    bytes.fill(0);
    black_box(bytes);
}

/// The public operands of wrapping and unwrapping.
struct Message {
    master_key: Bytes,
    envelope: Bytes,
    /// The blocks of associated data at the end of the envelope.
    blocks: usize,
    ciphertext: Bytes,
}

impl Message {
    /// Fills in all but the master key, the tag and the ciphertext.
    fn new(
        queue: &mut Queue<'_>,
        under: Under<'_>,
        nonce: &Nonce,
        associated: &[u8],
        private_len: usize,
    ) -> Result<Self, Error> {
        let blocks = associated.len().div_ceil(BLOCK);
        let envelope_len = size_of::<Envelope>() + blocks * BLOCK;
        let mut rest = queue.reserve(under.len() + envelope_len + private_len)?;
        let (master_key, envelope) = (rest.take(under.len()), rest.take(envelope_len));
        let mut bytes = queue.open(&envelope);
        let mut put =
            |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(offset_of!(Envelope, nonce) + BLOCK - nonce.len(), nonce);
        put(offset_of!(Envelope, lengths), &(8 * associated.len() as u64).to_le_bytes());
        put(offset_of!(Envelope, lengths) + 8, &(8 * private_len as u64).to_le_bytes());
        put(size_of::<Envelope>(), associated);
        drop(bytes);
        Ok(Self { master_key, envelope, blocks, ciphertext: rest })
    }

    fn tag<'q>(&self, queue: &'q Queue<'_>) -> &'q [u8] {
        &queue.public(&self.envelope)[TAG]
    }
}

impl Machine<'_> {
    /// The layout's one place for the private part of a key.
    pub(crate) fn private_part(&self, len: usize) -> Result<Sealed<'_>, Error> {
        let private = self.places.key(len / TILE_BYTES);
        // Safe code can change a request after parsing it, so the length may be anything.
        (len > 0 && private.room() * TILE_BYTES == len).then_some(private).ok_or(Error::Malformed)
    }

    /// Seals the plaintext of a private part, and wipes the copy that this takes.
    pub(crate) fn import(&self, plaintext: &[u8]) -> Result<Sealed<'_>, Error> {
        self.import_padded(plaintext, plaintext.len())
    }

    /// As [`Machine::import`], with zeros after the plaintext up to `len` bytes.
    pub(crate) fn import_padded(&self, plaintext: &[u8], len: usize) -> Result<Sealed<'_>, Error> {
        let mut private = self.private_part(len)?;
        let bytes = &self.stage(len, |bytes| copy_start(bytes, plaintext));
        self.push(typed::Load { tiles: private.tiles(), out: private.out(), bytes });
        let result = self.finish();
        wipe(&mut self.queue().open(bytes));
        result.map(|()| private)
    }

    /// Opens a key of the host's vault.
    pub(crate) fn unwrap(&self, key: &WrappedKey<'_>) -> Result<Sealed<'_>, Error> {
        self.check_vault(key)?;
        self.decrypt(Under::Host, key)
    }

    /// Wraps a private part for the host's vault.
    pub(crate) fn wrap<'o>(
        &self,
        private: Sealed<'_>,
        public: &Public<'_>,
        to: Destination<'o, '_>,
    ) -> Result<&'o [u8], Error> {
        let vault = self.queue().host.vault();
        self.wrap_for((Under::Host, &vault), private, public, to)
    }

    pub(crate) fn check_vault(&self, key: &WrappedKey<'_>) -> Result<(), Error> {
        (*key.vault == self.queue().host.vault()).then_some(()).ok_or(Error::OtherVault)
    }

    /// Whether `master_key` is that of `vault`. It is compared in registers, in constant time.
    pub(crate) fn yields(&self, master_key: &MasterKey, vault: &VaultId) -> Result<bool, Error> {
        let queue = &mut self.queue();
        let mut expected = queue.reserve(master_key.len() + vault.len())?;
        let room = &expected.take(master_key.len());
        queue.open(&expected).copy_from_slice(vault);
        // declassify: whether the master key is that vault's.
        Under::Given(master_key).run(queue, room, |queue, _| {
            queue.push(typed::Identify { master_key: room, vault: &expected });
        })
    }

    /// Opens a key, whatever vault it names.
    pub(crate) fn decrypt(
        &self,
        under: Under<'_>,
        key: &WrappedKey<'_>,
    ) -> Result<Sealed<'_>, Error> {
        if key.ciphertext.len() != key.public.private_len() {
            return Err(Error::Malformed);
        }
        let mut private = self.private_part(key.ciphertext.len())?;
        let fields = (key.nonce, key.associated, key.ciphertext, key.tag);
        self.decrypt_into(&mut private, under, fields)?.then_some(private).ok_or(Error::DamagedKey)
    }

    /// Opens a tile that [`Machine::wrap_state`] has wrapped.
    pub(crate) fn unwrap_state(
        &self,
        nonce: &Nonce,
        associated: &[u8],
        ciphertext: &[u8; TILE_BYTES],
        tag: &Tag,
    ) -> Result<Sealed<'_>, Error> {
        let (mut state, fields) =
            (self.places.number(1), (nonce, associated, &ciphertext[..], tag));
        self.decrypt_into(&mut state, Under::Host, fields)?
            .then_some(state)
            .ok_or(Error::NotAuthentic)
    }

    /// Wraps a tile that is no key, for a later request. Writes the nonce, the ciphertext and the tag.
    pub(crate) fn wrap_state(
        &self,
        state: &Sealed<'_>,
        associated: &[u8],
        output: &mut [u8],
    ) -> Result<(), Error> {
        let mut nonce = Nonce::default();
        self.queue().host.fill_fresh(&mut nonce);
        let message = self.encrypt(Under::Host, state, &nonce, associated)?;
        let queue = &self.queue();
        let fields = [&nonce, queue.public(&message.ciphertext), message.tag(queue)];
        output.iter_mut().zip(fields.into_iter().flatten()).for_each(|(to, from)| *to = *from);
        Ok(())
    }

    /// Decrypts to `private`, which must not be used unless this returns true.
    fn decrypt_into(
        &self,
        private: &mut Sealed<'_>,
        under: Under<'_>,
        (nonce, associated, encrypted, tag): (&Nonce, &[u8], &[u8], &Tag),
    ) -> Result<bool, Error> {
        let queue = &mut self.queue();
        let message = Message::new(queue, under, nonce, associated, encrypted.len())?;
        let Message { ref master_key, ref envelope, blocks, ref ciphertext } = message;
        queue.open(envelope)[TAG].copy_from_slice(tag);
        queue.open(ciphertext).copy_from_slice(encrypted);
        // declassify: whether it is authentic.
        under.run(queue, master_key, |queue, is_given| {
            let (tiles, out) = (private.tiles(), private.out());
            queue.push(typed::Unwrap {
                tiles,
                blocks,
                out,
                envelope,
                ciphertext,
                is_given,
                master_key,
            });
        })
    }

    /// Wraps a private part under the master key of a vault, with a fresh nonce.
    pub(crate) fn wrap_for<'o>(
        &self,
        (under, vault): (Under<'_>, &VaultId),
        private: Sealed<'_>,
        public: &Public<'_>,
        Destination { output, terms }: Destination<'o, '_>,
    ) -> Result<&'o [u8], Error> {
        let mut nonce = Nonce::default();
        self.queue().host.fill_fresh(&mut nonce);
        let draft = Draft::new(output, vault, nonce, public, terms)?;
        let message = self.encrypt(under, &private, &nonce, draft.associated)?;
        let queue = &mut self.queue();
        if draft.ciphertext.len() != message.ciphertext.len() {
            return Err(Error::Malformed);
        }
        draft.ciphertext.copy_from_slice(queue.public(&message.ciphertext));
        draft.tag.copy_from_slice(message.tag(queue));
        let len = draft.wrapped_len();
        Ok(&output[..len])
    }

    /// Whether `private` gives the tag of `key`, when it is wrapped as that was.
    pub(crate) fn wraps_to(
        &self,
        under: Under<'_>,
        private: &Sealed<'_>,
        key: &WrappedKey<'_>,
    ) -> Result<bool, Error> {
        let message = self.encrypt(under, private, key.nonce, key.associated)?;
        Ok(message.tag(&self.queue()) == key.tag)
    }

    /// Encrypts a private part, and returns where the results lie.
    fn encrypt(
        &self,
        under: Under<'_>,
        private: &Sealed<'_>,
        nonce: &Nonce,
        associated: &[u8],
    ) -> Result<Message, Error> {
        let (queue, tiles) = (&mut self.queue(), private.tiles());
        let mut message = Message::new(queue, under, nonce, associated, tiles * TILE_BYTES)?;
        let Message { ref master_key, ref mut envelope, blocks, ciphertext: ref mut out } = message;
        // declassify: the ciphertext and the tag.
        under.run(queue, master_key, |queue, is_given| {
            queue.push(typed::Wrap { tiles, blocks, out, envelope, private, is_given, master_key });
        })?;
        Ok(message)
    }
}
