//! The text form of vaults and key files: PEM around the contents and their checksum.

use crate::{Error, Hash, Result};
use pem::{EncodeConfig, LineEnding, Pem, PemError};

const CHECKSUM_LEN: usize = 8;

/// Plain PEM.
pub fn pem(label: &str, contents: Vec<u8>) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, contents), config)
}

pub fn encode(label: &str, contents: &[u8]) -> String {
    pem(label, [contents, &checksum(contents)].concat())
}

/// The inverse of [`encode`]. A change of any one bit of its text is reported through `damaged`.
pub fn decode(label: &str, text: &[u8], damaged: fn(&'static str) -> Error) -> Result<Vec<u8>> {
    refuse_utf16(text)?;
    let blocks = blocks(text).map_err(damaged)?;
    let [block] = &blocks[..] else {
        return Err(damaged("it does not have exactly one PEM block"));
    };
    if block.tag() != label {
        return Err(damaged("its PEM label is wrong"));
    }
    // One bit turns a line end into a vertical tab, or the last into text. The parser skips both.
    let end = format!("-----END {label}-----");
    let mut lines = text.split(|byte| b"\r\n".contains(byte));
    if text.contains(&0x0b) || !lines.any(|line| line.trim_ascii().ends_with(end.as_bytes())) {
        return Err(damaged("it has a stray character"));
    }
    match block.contents().split_last_chunk::<CHECKSUM_LEN>() {
        Some((contents, sum)) if checksum(contents) == sum => Ok(contents.into()),
        _ => Err(damaged("its checksum is wrong")),
    }
}

/// Every PEM block in `text`. The parser's own messages are dropped, as they would quote a key.
#[expect(clippy::wildcard_enum_match_arm, reason = "every arm is an error")]
pub fn blocks(text: &[u8]) -> Result<Vec<Pem>, &'static str> {
    pem::parse_many(text).map_err(|error| match error {
        PemError::InvalidHeader(_) => "it has a blank line inside a PEM block",
        PemError::InvalidData(_) => "it is not valid Base64",
        _ => "it is not valid PEM",
    })
}

/// PowerShell's `>` writes UTF-16, which would otherwise pass for damage.
pub fn refuse_utf16(text: &[u8]) -> Result<()> {
    match text {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'-', 0, b'-', 0, ..] | [0, b'-', 0, b'-', ..] => {
            Err(Error::Utf16)
        }
        _ => Ok(()),
    }
}

fn checksum(contents: &[u8]) -> Vec<u8> {
    Hash::Sha256.digest(&[contents])[..CHECKSUM_LEN].into()
}
