//! Moves private keys between their wrapped and their sealed form, and from one master key to another.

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
use tinkey_core::{Error, MasterKey, VaultId};

const BLOCK: usize = size_of::<Block>();
const MASTER_KEY: usize = size_of::<MasterKey>();
const _: () = assert!(
    MASTER_KEY + size_of::<Envelope>() + MAX_ASSOCIATED_LEN + BLOCK + KEY_TILES * TILE_BYTES
        <= PUBLIC_BYTES
);

/// The public operands of [`Routine::Wrap`] and [`Routine::Unwrap`].
struct Operands {
    master_key: Range<usize>,
    envelope: u16,
    associated_blocks: u32,
    tag: Range<usize>,
    ciphertext: Range<usize>,
}

impl Operands {
    /// Fills in all but the master key, the tag and the ciphertext.
    fn new(queue: &mut Queue<'_>, nonce: &Nonce, associated: &[u8], private_len: usize) -> Self {
        let associated_blocks = associated.len().div_ceil(BLOCK).max(1);
        let len = size_of::<Envelope>() + associated_blocks * BLOCK + private_len;
        let (master_key, all) = reserve_with_master_key(queue, len);
        let bytes = queue.public(all.clone());
        let mut put =
            |offset: usize, field: &[u8]| bytes[offset..][..field.len()].copy_from_slice(field);
        put(offset_of!(Envelope, nonce) + BLOCK - nonce.len(), nonce);
        put(offset_of!(Envelope, lengths), &(8 * associated.len() as u64).to_le_bytes());
        put(offset_of!(Envelope, lengths) + 8, &(8 * private_len as u64).to_le_bytes());
        put(size_of::<Envelope>(), associated);
        let tag = all.start + offset_of!(Envelope, tag);
        Self {
            master_key,
            envelope: public_offset(&all),
            associated_blocks: associated_blocks as u32,
            tag: tag..tag + BLOCK,
            ciphertext: all.end - private_len..all.end,
        }
    }
}

/// Room for a master key, and `len` bytes more.
fn reserve_with_master_key(queue: &mut Queue<'_>, len: usize) -> (Range<usize>, Range<usize>) {
    let Range { start, end } = queue.reserve(MASTER_KEY + len);
    (start..start + MASTER_KEY, start + MASTER_KEY..end)
}

/// Runs `step` under `given`, which lies in `room` meanwhile, or else under the host's master key.
fn run_under(
    queue: &mut Queue<'_>,
    given: Option<&MasterKey>,
    room: Range<usize>,
    step: Step,
) -> Result<bool, Error> {
    let Some(given) = given else {
        queue.push(step);
        return queue.run();
    };
    // A byte at a time: an interrupt leaves the registers on a stack.
    queue.public(room.clone()).iter_mut().zip(given).for_each(|(to, from)| *to = black_box(*from));
    queue.push(Step { c: public_offset(&room), ..step });
    let verdict = queue.run();
    wipe(queue.public(room));
    verdict
}

fn wipe(bytes: &mut [u8]) {
    bytes.fill(0);
    black_box(bytes);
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
        wipe(self.queue().public(copy));
        result
    }

    /// Opens a wrapped key into [`Machine::private_part`].
    pub(crate) fn unwrap(&self, key: &WrappedKey<'_>) -> Result<Sealed<'_>, Error> {
        self.check_vault(key)?;
        self.decrypt(None, key)
    }

    /// Wraps [`Machine::private_part`] into `output`.
    pub(crate) fn wrap<'o>(
        &self,
        public: &Public<'_>,
        output: &'o mut [u8],
    ) -> Result<&'o [u8], Error> {
        let vault = self.queue().host.vault();
        self.wrap_for(None, &vault, public, output)
    }

    /// Wraps `key` anew into `output`, under `new`.
    ///
    /// It is opened with `current`, never with the host's master key. So a caller gains nothing here
    /// that it could not compute itself.
    pub(crate) fn rewrap(
        &self,
        key: &WrappedKey<'_>,
        current: &MasterKey,
        (new, new_vault): (&MasterKey, &VaultId),
        output: &mut [u8],
    ) -> Result<usize, Error> {
        let vault = self.queue().host.vault();
        if !self.yields(current, &vault)? {
            return Err(Error::WrongMasterKey);
        }
        self.check_vault(key)?;
        self.decrypt(Some(current), key)?;
        let wrapped = self.wrap_for(Some(new), new_vault, &key.public, output)?;

        // The result will replace the only copy of a key, and sealing does not notice a changed bit.
        // So go all the way back, which must give the old tag again.
        self.decrypt(Some(new), &WrappedKey::parse(wrapped)?).map_err(|error| match error {
            Error::DamagedKey => Error::Fault,
            other => other,
        })?;
        let again = self.encrypt(Some(current), key.nonce, key.associated, key.ciphertext.len())?;
        if self.queue().public(again.tag) != key.tag {
            return Err(Error::Fault);
        }
        // Last, so that it also finds a new master key that was damaged on the way.
        self.yields(new, new_vault)?.then_some(wrapped.len()).ok_or(Error::Malformed)
    }

    fn check_vault(&self, key: &WrappedKey<'_>) -> Result<(), Error> {
        (*key.vault == self.queue().host.vault()).then_some(()).ok_or(Error::OtherVault)
    }

    /// Compares in registers, in constant time.
    fn yields(&self, master_key: &MasterKey, vault: &VaultId) -> Result<bool, Error> {
        let mut queue = self.queue();
        let (room, expected) = reserve_with_master_key(&mut queue, vault.len());
        queue.public(expected.clone()).copy_from_slice(vault);
        let identify = Step { a: public_offset(&expected), ..step(Routine::Identify, 1, 0) };
        // declassify: whether the master key is that vault's.
        run_under(&mut queue, Some(master_key), room, identify)
    }

    fn decrypt(
        &self,
        under: Option<&MasterKey>,
        key: &WrappedKey<'_>,
    ) -> Result<Sealed<'_>, Error> {
        let private = self.private_part(key.ciphertext.len());
        let mut queue = self.queue();
        let operands = Operands::new(&mut queue, key.nonce, key.associated, key.ciphertext.len());
        queue.public(operands.tag).copy_from_slice(key.tag);
        queue.public(operands.ciphertext.clone()).copy_from_slice(key.ciphertext);
        let unwrap = Step {
            a: operands.envelope,
            b: public_offset(&operands.ciphertext),
            extra: operands.associated_blocks,
            ..step(Routine::Unwrap, private.tiles(), private.offset())
        };
        // declassify: whether the key is authentic.
        let is_authentic = run_under(&mut queue, under, operands.master_key, unwrap)?;
        is_authentic.then_some(private).ok_or(Error::DamagedKey)
    }

    fn wrap_for<'o>(
        &self,
        under: Option<&MasterKey>,
        vault: &VaultId,
        public: &Public<'_>,
        output: &'o mut [u8],
    ) -> Result<&'o [u8], Error> {
        let mut nonce = Nonce::default();
        self.queue().host.fill_fresh(&mut nonce);
        let draft = Draft::new(output, vault, nonce, public)?;
        let operands = self.encrypt(under, &nonce, draft.associated, draft.ciphertext.len())?;
        let mut queue = self.queue();
        draft.ciphertext.copy_from_slice(queue.public(operands.ciphertext));
        draft.tag.copy_from_slice(queue.public(operands.tag));
        let len = draft.wrapped_len();
        Ok(&output[..len])
    }

    /// Encrypts [`Machine::private_part`], and returns where the results lie.
    fn encrypt(
        &self,
        under: Option<&MasterKey>,
        nonce: &Nonce,
        associated: &[u8],
        private_len: usize,
    ) -> Result<Operands, Error> {
        let private = self.private_part(private_len);
        let mut queue = self.queue();
        let operands = Operands::new(&mut queue, nonce, associated, private_len);
        let wrap = Step {
            a: operands.envelope,
            b: private.offset(),
            extra: operands.associated_blocks,
            ..step(Routine::Wrap, private.tiles(), public_offset(&operands.ciphertext))
        };
        // declassify: the ciphertext and the tag.
        run_under(&mut queue, under, operands.master_key.clone(), wrap)?;
        Ok(operands)
    }
}
