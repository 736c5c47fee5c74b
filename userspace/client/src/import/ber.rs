//! Walks through ASN.1 without a schema, so that a field that tinkey does not use is never judged.
//! It takes BER's open-ended lengths and chunked strings, which NSS and Bouncy Castle write.

use der::asn1::ObjectIdentifier;
use der::{Decode, EncodingRules, Header, Reader, SliceReader, Tag, TagNumber};
use zeroize::Zeroizing;

/// Bytes that may hold a key.
pub type Secret = Zeroizing<Vec<u8>>;

/// The length byte of a value that runs up to an end marker, and the length of that marker.
const OPEN_ENDED: u8 = 0x80;
const END_MARKER_LEN: usize = 2;

/// One value, of which only the tag and the length have been checked.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub tag: Tag,
    pub contents: &'a [u8],
    /// The whole value, with its tag and length.
    pub encoding: &'a [u8],
    is_constructed: bool,
}

impl<'a> Value<'a> {
    /// The value that `bytes` start with, and what follows it.
    pub fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut reader = SliceReader::new_with_encoding_rules(bytes, EncodingRules::Ber).ok()?;
        let header = Header::decode(&mut reader).ok()?;
        let start = usize::try_from(reader.position()).ok()?;
        let length = usize::try_from(header.length()).ok()?;
        let (encoding, rest) = bytes.split_at_checked(start + length)?;
        let marker = if encoding[1] == OPEN_ENDED { END_MARKER_LEN } else { 0 };
        let contents = encoding.get(start..encoding.len() - marker)?;
        let is_constructed = header.is_constructed();
        Some((Self { tag: header.tag(), contents, encoding, is_constructed }, rest))
    }

    /// The one value that fills `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Self::split(bytes).filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value)
    }

    /// The values inside a sequence, a set, an explicit tag or a chunked string.
    pub fn fields(self) -> Option<Vec<Self>> {
        let (mut fields, mut rest) = (Vec::new(), self.is_constructed.then_some(self.contents)?);
        while !rest.is_empty() {
            let (field, after) = Self::split(rest)?;
            fields.push(field);
            rest = after;
        }
        Some(fields)
    }

    /// The first `N` of [`Value::fields`].
    pub fn first<const N: usize>(self) -> Option<[Self; N]> {
        self.fields()?.first_chunk().copied()
    }

    /// Whether the tag is `[number]`.
    pub fn is_tagged(self, number: u32) -> bool {
        matches!(self.tag, Tag::ContextSpecific { number: TagNumber(own), .. } if own == number)
    }

    /// The bytes of an OCTET STRING, which may have an implicit tag and come in chunks.
    pub fn octets(self) -> Option<Secret> {
        if self.tag != Tag::OctetString && !self.tag.is_context_specific() {
            return None;
        }
        let chunks = if self.is_constructed { self.fields()? } else { vec![self] };
        let chunks = chunks.iter().map(|chunk| (!chunk.is_constructed).then_some(chunk.contents));
        Some(Zeroizing::new(chunks.collect::<Option<Vec<_>>>()?.concat()))
    }

    /// A value such as an integer or an object identifier.
    pub fn decode<T: Decode<'a>>(self) -> Option<T> {
        T::from_der(self.encoding).ok()
    }

    /// A sequence of an object identifier and what that calls for, as an AlgorithmIdentifier is.
    pub fn identified(self) -> Option<(ObjectIdentifier, Option<Self>)> {
        let fields = self.fields()?;
        Some((fields.first()?.decode()?, fields.get(1).copied()))
    }

    /// As [`Value::identified`], with an explicit tag around the second field. PKCS#7's ContentInfo
    /// and PKCS#12's bags are such.
    pub fn content(self) -> Option<(ObjectIdentifier, Self)> {
        let (kind, wrapper) = self.identified()?;
        let [content] = wrapper?.first()?;
        Some((kind, content))
    }
}
