//! What the checker knows of each 64-bit word and each flag.
//!
//! The 64-bit words of keystream are numbered, and a mark records the highest that a value depends
//! on. A value is *sealed* if it is exactly word n XOR something that depends only on words below n.
//! If each word then seals one store at most, every store has a pad that nothing can cancel.

/// In rising order: public, secret, dependent on keystream word 0, 1, ..., and the master key.
/// The low two bits are a [`Role`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark(u64);

/// How a value relates to the word of keystream in its mark. Only a plain copy keeps the role.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    /// It is that word, which has sealed nothing yet.
    Fresh = 1,
    /// It is that word, which has sealed something.
    Spent = 2,
    /// It is that word XOR a value of a lower mark.
    Sealed = 3,
}

const ROLE: u64 = 3;
const FIRST_WORD: u64 = 2;

impl Mark {
    pub(crate) const PUBLIC: Self = Self(0);
    pub(crate) const SECRET: Self = Self(1 << 2);
    /// Derives from the master key by less than a whole AES encryption.
    pub(crate) const MASTER: Self = Self(!ROLE);

    pub(crate) fn keystream(word: u64, role: Role) -> Self {
        Self((FIRST_WORD + word) << 2 | role as u64)
    }

    pub(crate) fn is_public(self) -> bool {
        self == Self::PUBLIC
    }

    /// The mark of anything computed from the two.
    pub(crate) fn join(self, other: Self) -> Self {
        Self(self.0.max(other.0) & !ROLE)
    }

    /// The word of keystream that seals this value.
    pub(crate) fn sealed_by(self) -> Option<u64> {
        self.is(Role::Sealed).then(|| (self.0 >> 2) - FIRST_WORD)
    }

    fn is(self, role: Role) -> bool {
        self.0 & ROLE == role as u64
    }
}

/// A concrete value with its mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Word {
    pub(crate) value: u64,
    pub(crate) mark: Mark,
}

impl Word {
    pub(crate) const ZERO: Self = Self::public(0);

    pub(crate) const fn public(value: u64) -> Self {
        Self { value, mark: Mark::PUBLIC }
    }

    pub(crate) fn map(self, operation: impl FnOnce(u64) -> u64) -> Self {
        self.with(Self::ZERO, |value, _| operation(value))
    }

    pub(crate) fn with(self, other: Self, operation: impl FnOnce(u64, u64) -> u64) -> Self {
        Self { value: operation(self.value, other.value), mark: self.mark.join(other.mark) }
    }

    /// This value, as chosen by something that has `mark`.
    pub(crate) fn depending_on(self, mark: Mark) -> Self {
        Self { value: self.value, mark: self.mark.join(mark) }
    }

    /// The low `bits`.
    pub(crate) fn low(self, bits: u32) -> Self {
        match bits {
            64.. => self,
            _ => self.map(|value| value & ((1 << bits) - 1)),
        }
    }

    /// A lane full of copies of the low `bits`, which are 32 or 64.
    pub(crate) fn repeated(self, bits: u32) -> Self {
        match bits {
            64.. => self,
            _ => self.low(32).map(|half| half << 32 | half),
        }
    }

    /// The one operation that can seal.
    pub(crate) fn xor(self, other: Self) -> Self {
        let mut result = self.with(other, |a, b| a ^ b);
        let (pad, text) = (self.mark.max(other.mark), self.mark.min(other.mark));
        // Spent keystream XOR public bytes is unsealing. XOR a secret, it is reuse, if stored.
        let is_pad = pad.is(Role::Fresh) || pad.is(Role::Spent) && !text.is_public();
        if is_pad && text < result.mark {
            result.mark.0 |= Role::Sealed as u64;
        }
        result
    }
}
