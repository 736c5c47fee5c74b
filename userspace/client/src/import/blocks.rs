//! Splits a file into its keys, certificates and containers, whether it is PEM or binary.

use super::ber::{Secret, Value};
use crate::{armour, Error, Result};
use der::Tag;
use zeroize::Zeroizing;

/// A PEM block, or one ASN.1 value of a binary file.
pub struct Block {
    /// Only PEM has one.
    pub label: Option<String>,
    /// PEM's `DEK-Info` header.
    pub cipher: Option<String>,
    pub contents: Secret,
}

/// What an ASN.1 value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Pkcs8,
    EncryptedPkcs8,
    Pkcs1,
    Sec1,
    Pkcs12,
    Pkcs7,
    Certificate,
    PublicKey,
    Unknown,
}

impl Form {
    /// Tells the forms apart by the types of their first fields. It is `None` for invalid ASN.1.
    pub fn of(value: Value<'_>) -> Option<Self> {
        use Tag::{BitString, Integer, ObjectIdentifier, OctetString, Sequence};
        let fields = value.fields().filter(|_| value.tag == Sequence)?;
        Some(match fields.iter().map(|field| field.tag).collect::<Vec<_>>()[..] {
            [Integer, Sequence, OctetString, ..] => Self::Pkcs8,
            [Sequence, OctetString] => Self::EncryptedPkcs8,
            [Integer, Integer, Integer, ..] => Self::Pkcs1,
            [Integer, OctetString, ..] => Self::Sec1,
            [Integer, Sequence, ..] => Self::Pkcs12,
            [ObjectIdentifier, Tag::ContextSpecific { .. }] => Self::Pkcs7,
            [Sequence, Sequence, BitString] => Self::Certificate,
            [Integer, Integer] | [Sequence, BitString] => Self::PublicKey,
            _ => Self::Unknown,
        })
    }
}

impl Block {
    /// The first ASN.1 value of the contents, and what it is.
    pub fn value(&self) -> Option<(Value<'_>, Form)> {
        let (value, _) = Value::split(&self.contents)?;
        Some((value, Form::of(value)?))
    }

    /// Whether a binary file has it in one of these forms, or PEM has it under a label that `fits`.
    /// A damaged value may have been of any form, so it counts too.
    pub fn is(&self, forms: &[Form], fits: impl Fn(&str) -> bool) -> bool {
        match &self.label {
            Some(label) => fits(label),
            None => self.value().is_none_or(|(_, form)| forms.contains(&form)),
        }
    }
}

/// The blocks of a file, in their order. Broken PEM is reported through `damaged`.
pub fn split(file: &[u8], damaged: fn(&'static str) -> Error) -> Result<Vec<Block>> {
    if let Some(values) = sequences(file) {
        let contents = values.iter().map(|value| Zeroizing::new(value.encoding.to_vec()));
        return Ok(contents
            .map(|contents| Block { label: None, cipher: None, contents })
            .collect());
    }
    armour::refuse_utf16(file)?;
    // The parser finds no headers in lines that end with a carriage return alone.
    let mut text = Zeroizing::new(file.to_vec());
    if !text.contains(&b'\n') {
        text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
    let blocks = armour::blocks(&text).map_err(damaged)?.into_iter().map(|block| Block {
        label: Some(block.tag().into()),
        cipher: block.headers().get("DEK-Info").map(String::from),
        contents: Zeroizing::new(block.into_contents()),
    });
    Ok(blocks.collect())
}

/// Fails if `file` has the remains of a block with one of these labels, beyond its `blocks`. The
/// PEM parser passes over a block that lacks its first or last line.
pub fn check_whole(file: &[u8], blocks: &[Block], labels: &[&str]) -> Result<(), &'static str> {
    let count = |text: String| file.windows(text.len()).filter(|at| *at == text.as_bytes()).count();
    let is_broken = |label: &&str| {
        let found = blocks.iter().filter_map(|block| block.label.as_deref());
        let whole = found.filter(|own| own.starts_with(label)).count();
        ["BEGIN", "END"].iter().any(|edge| count(format!("{edge} {label}")) > whole)
    };
    if blocks.iter().all(|block| block.label.is_some()) && labels.iter().any(is_broken) {
        return Err("the file is truncated, or a BEGIN or END line is wrong");
    }
    Ok(())
}

/// The values of a binary file, if it is one.
fn sequences(mut file: &[u8]) -> Option<Vec<Value<'_>>> {
    let mut values = Vec::new();
    loop {
        let (value, rest) = Value::split(file).filter(|(value, _)| value.tag == Tag::Sequence)?;
        values.push(value);
        if is_filler(rest) {
            return Some(values);
        }
        file = rest;
    }
}

/// Whether `bytes` are only the padding of a cipher's last block, or a line end that a tool added.
pub fn is_filler(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0 || byte.is_ascii_whitespace())
        || bytes.len() <= 16 && bytes.iter().all(|&byte| usize::from(byte) == bytes.len())
}
