//! The names in a certificate request: `--subject` and `--alt-name`.

use anyhow::{bail, ensure, Context, Result};
use std::net::IpAddr;
use x509_cert::attr::AttributeTypeAndValue;
use x509_cert::der::asn1::{Any, Ia5String, PrintableStringRef};
use x509_cert::der::{Decode, Encode, Tag, Tagged};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::name::{Name, RdnSequence};

const SYNTAX: &str = "write it as in RFC 4514, such as 'CN=example.org,O=Example\\, Inc.,C=US'";

/// What an attribute's value may be.
enum Rule {
    Country,
    /// A string of this type, with at most so many characters.
    Text(Tag, usize),
}

/// What to call an attribute, and the rule that RFC 5280 has for it.
fn rule(oid: &str) -> Option<(&'static str, Rule)> {
    use {Rule::*, Tag::*};
    Some(match oid {
        "2.5.4.3" => ("CN", Text(Utf8String, 64)),
        "2.5.4.5" => ("serialNumber", Text(PrintableString, 64)),
        "2.5.4.6" => ("C", Country),
        "2.5.4.7" => ("L", Text(Utf8String, 128)),
        "2.5.4.8" => ("ST", Text(Utf8String, 128)),
        "2.5.4.10" => ("O", Text(Utf8String, 64)),
        "2.5.4.11" => ("OU", Text(Utf8String, 64)),
        "2.5.4.12" => ("title", Text(Utf8String, 64)),
        "2.5.4.20" => ("telephoneNumber", Text(PrintableString, 32)),
        "2.5.4.46" => ("dnQualifier", Text(PrintableString, usize::MAX)),
        "2.5.4.65" => ("pseudonym", Text(Utf8String, 128)),
        "0.9.2342.19200300.100.1.3" => ("mail", Text(Ia5String, 256)),
        "0.9.2342.19200300.100.1.25" => ("DC", Text(Ia5String, 63)),
        "1.2.840.113549.1.9.1" => ("emailAddress", Text(Ia5String, 255)),
        "1.3.6.1.4.1.311.60.2.1.3" => ("jurisdictionC", Country),
        _ => return None,
    })
}

/// Parses `--subject`. The library puts any bytes into any type of string, so each value is checked.
pub fn subject(text: &str) -> Result<Name> {
    // The library miscounts a run of backslashes before a comma, and drops an unfinished escape.
    let text = text.replace(r"\\", r"\5C");
    let is_whole = |escape: &str| match escape.as_bytes() {
        [first, second, ..] if first.is_ascii_hexdigit() => second.is_ascii_hexdigit(),
        [first, ..] => !first.is_ascii_hexdigit(),
        [] => false,
    };
    ensure!(text.split('\\').skip(1).all(is_whole), "a backslash escapes nothing: {SYNTAX}");
    let parsed = text.parse::<RdnSequence>().ok().filter(|name| !name.is_empty());
    let mut checked = RdnSequence::default();
    for part in parsed.context(SYNTAX)?.iter() {
        checked.push(part.iter().map(check).collect::<Result<Vec<_>>>()?.try_into()?);
    }
    Ok(Name::from_der(&checked.to_der()?)?)
}

/// Gives the attribute with the type of string that it must have, if that can hold its value.
fn check(attribute: &AttributeTypeAndValue) -> Result<AttributeTypeAndValue> {
    let (oid, given, bytes) =
        (attribute.oid.to_string(), attribute.value.tag(), attribute.value.value());
    let (name, rule) = rule(&oid).unwrap_or((&oid, Rule::Text(Tag::Utf8String, usize::MAX)));
    ensure!(!bytes.trim_ascii().is_empty(), "{name} is empty: give it a value, or leave it out");
    // Any other type was spelled out by the user, as `#` and hexadecimal DER.
    if ![Tag::Utf8String, Tag::PrintableString, Tag::Ia5String].contains(&given) {
        return Ok(attribute.clone());
    }
    let Ok(text) = str::from_utf8(bytes) else {
        bail!("the escapes in {name} are not UTF-8: type the characters themselves");
    };
    ensure!(!text.contains(char::is_control), "{name} has a control character");
    let tag = match rule {
        Rule::Country => {
            let is_code = text.len() == 2 && bytes.iter().all(u8::is_ascii_alphabetic);
            ensure!(is_code, "{name} must be a country's code of two letters, such as DE");
            Tag::PrintableString
        }
        Rule::Text(tag, limit) => {
            ensure!(text.chars().count() <= limit, "{name} may have at most {limit} characters");
            // Where UTF-8 is allowed, so is a narrower type that the user spelled out.
            if tag == Tag::Utf8String {
                given
            } else {
                tag
            }
        }
    };
    ensure!(tag != Tag::Ia5String || text.is_ascii(), "{name} may have only ASCII characters");
    ensure!(
        tag != Tag::PrintableString || PrintableStringRef::new(text).is_ok(),
        "{name} may have only ASCII letters, digits, spaces and ' ( ) + , - . / : = ?"
    );
    Ok(AttributeTypeAndValue { oid: attribute.oid, value: Any::new(tag, bytes)? })
}

/// Parses `--alt-name`.
pub fn alt_name(text: &str) -> Result<GeneralName> {
    if let Ok(address) = text.parse::<IpAddr>() {
        return Ok(address.into());
    }
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.*".contains(&byte);
    ensure!(
        !text.is_empty() && text.bytes().all(allowed),
        "give one IP address or DNS name, in its xn-- form if it is not ASCII"
    );
    ensure!(
        text.len() <= 253 && text.split('.').all(|label| (1..=63).contains(&label.len())),
        "a DNS name has at most 253 characters, and 1 to 63 on each side of a dot"
    );
    ensure!(
        !text.split('.').skip(1).any(|label| label.contains('*')),
        "a wildcard must come before the first dot"
    );
    ensure!(
        !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.'),
        "it is neither a valid IP address nor a DNS name"
    );
    Ok(GeneralName::DnsName(Ia5String::new(text)?))
}
