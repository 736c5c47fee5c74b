//! Reads the file of an AES or HMAC key. It must hold the raw bytes, but users often have them as text.

use anyhow::{anyhow, Result};
use tinkey::{Error, ImportError, KeyType, PrivateKey};

const AES_192_LEN: usize = 24;
/// Fewer random bytes than this can be text by chance.
const SHORTEST_TEXT: usize = 12;
/// An HMAC key of fewer bytes can be guessed.
pub const SHORTEST_STRONG_KEY: usize = 16;

/// The key in `file`. If the length is wrong, the error names the likely cause.
pub fn parse(key_type: KeyType, file: &[u8]) -> Result<PrivateKey> {
    PrivateKey::from_secret(key_type, file).map_err(|error| {
        let is_length = matches!(error, Error::Import(ImportError::SecretLength { .. }));
        match cause(key_type, file).filter(|_| is_length) {
            Some(cause) => anyhow!("{error}: {cause}"),
            None => error.into(),
        }
    })
}

/// What to tell the user of a file that has a possible length, but may not hold the key that is meant.
pub fn doubt(file: &[u8]) -> Option<String> {
    let text = Text::of(file)?;
    let mut doubt =
        format!("the file is {}, and its characters themselves are the key", text.name());
    if file.ends_with(b"\n") {
        doubt += ", the newline at its end included";
    }
    Some(match text.decoder() {
        Some(decoder) => {
            format!("{doubt}: if they encode the key, import the output of `{decoder}`")
        }
        None => doubt,
    })
}

/// Whether a file that is no private key has the length of a usual secret key.
pub fn could_be_one(file: &[u8]) -> bool {
    [16, 32, 48, 64].contains(&file.len())
}

fn cause(key_type: KeyType, file: &[u8]) -> Option<String> {
    let fits = |key_type: KeyType, bytes: &[u8]| {
        key_type.secret().is_some_and(|secret| secret.lengths().contains(&bytes.len()))
    };
    let text = Text::of(file);
    if let Some((text, decoder)) = text.and_then(|text| Some((text, text.decoder()?))) {
        return Some(format!("it is {}, so decode it with `{decoder}`", text.name()));
    }
    let line = file.strip_suffix(b"\r\n").into_iter().chain(file.strip_suffix(b"\n"));
    if let Some(key) = line.into_iter().find(|line| fits(key_type, line)) {
        return Some(format!(
            "it ends with a newline, so cut that off with `head -c {}`",
            key.len()
        ));
    }
    match text {
        Some(Text::Pem) => Some("it is PEM, so leave out --type if it is a private key".into()),
        Some(text) => Some(format!("it is {}, and not the key's raw bytes", text.name())),
        None if file.len() == AES_192_LEN => Some("tinkey does not offer AES-192".into()),
        None => [KeyType::Aes128, KeyType::Aes256]
            .into_iter()
            .find(|&other| fits(other, file))
            .map(|other| format!("that is the length of --type {other}")),
    }
}

/// The kinds of text that a key's file is mistaken for.
#[derive(Clone, Copy)]
enum Text {
    Hexadecimal,
    Base64,
    Pem,
    Utf16,
    Other,
}

impl Text {
    fn of(file: &[u8]) -> Option<Self> {
        if file.len() < SHORTEST_TEXT {
            return None;
        }
        let is_character = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        if let [0xff, 0xfe, units @ ..] | [0xfe, 0xff, units @ ..] = file {
            return units
                .iter()
                .all(|byte| *byte == 0 || is_character(byte))
                .then_some(Self::Utf16);
        }
        let text = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
        let words = || text.iter().filter(|byte| !byte.is_ascii_whitespace());
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
        if !text.iter().all(is_character) {
            None
        } else if text.windows(10).any(|part| part == b"-----BEGIN") {
            Some(Self::Pem)
        } else if words().all(u8::is_ascii_hexdigit) && words().count().is_multiple_of(2) {
            Some(Self::Hexadecimal)
        } else if words().all(is_base64) && words().count().is_multiple_of(4) {
            Some(Self::Base64)
        } else {
            Some(Self::Other)
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Hexadecimal => "hexadecimal text",
            Self::Base64 => "base64 text",
            Self::Pem => "PEM text",
            Self::Utf16 => "UTF-16 text",
            Self::Other => "text",
        }
    }

    /// The command that turns such text into bytes.
    fn decoder(self) -> Option<&'static str> {
        match self {
            Self::Hexadecimal => Some("xxd -r -p"),
            Self::Base64 => Some("base64 -di"),
            Self::Pem | Self::Utf16 | Self::Other => None,
        }
    }
}
