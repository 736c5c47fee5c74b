//! Wraps the private key in a request to add one.

use crate::public::{self, Certificate, Family};
use crate::wire::{self, Fields};
use anyhow::{ensure, Context, Result};
use ssh_encoding::pem::{self, LineEnding};
use tinkey::{Hsm, Key, PrivateKey, Zeroizing};

const LABEL: &str = "OPENSSH PRIVATE KEY";
const BLOCK_LEN: usize = 8;

/// A private key in plaintext. Its secret fields stay in the request, which its owner wipes.
pub struct Plaintext<'a> {
    /// The public key or the certificate that it is to be listed as.
    pub blob: Vec<u8>,
    /// The name and the fields, as a key file without a certificate has them.
    fields: Vec<&'a [u8]>,
}

impl<'a> Plaintext<'a> {
    pub fn read(request: &mut Fields<'a>) -> Result<Self> {
        let name = request.string()?;
        let family = Family::of(public::certified_type(name).unwrap_or(name))?;
        if public::certified_type(name).is_none() {
            let mut fields = [vec![name], request.strings(family.public_fields())?].concat();
            let blob = wire::strings(&reordered(family, fields.clone()));
            fields.extend(request.strings(secret_fields(family))?);
            return Ok(Self { blob, fields });
        }
        let blob = request.string()?;
        ensure!(Fields(blob).string()? == name, "the certificate is of another type");
        let certificate = Certificate::parse(blob)?.context("the certificate is missing")?;
        let mut fields = reordered(family, certificate.key);
        // Only Ed25519 repeats the public key after its certificate.
        if let Family::Ed25519 = family {
            ensure!(request.string()? == fields[1], "the certificate is for another key");
        }
        fields.extend(request.strings(secret_fields(family))?);
        Ok(Self { blob: blob.into(), fields })
    }

    /// The import checks that the secret fields belong to the public ones.
    pub fn wrap(&self, hsm: &Hsm) -> Result<Key> {
        tinkey::scrubbed(|| Ok(hsm.import(&PrivateKey::parse(&self.key_file()?)?)?))
    }

    /// The key as an unencrypted file of OpenSSH (its PROTOCOL.key), which has the same fields.
    fn key_file(&self) -> Result<Zeroizing<Vec<u8>>> {
        let fields = Zeroizing::new(wire::strings(&self.fields));
        let (check_numbers, empty_comment) = ([0; 8], [0; 4]);
        let length = check_numbers.len() + fields.len() + empty_comment.len();
        let padded = length.next_multiple_of(BLOCK_LEN);
        let contents = Zeroizing::new(
            [
                &b"openssh-key-v1\0"[..],
                &wire::strings(&[b"none", b"none", b""]),
                &1u32.to_be_bytes(),
                &wire::strings(&[&public::plain(&self.blob)?]),
                &(padded as u32).to_be_bytes(),
                &check_numbers,
                &fields,
                &empty_comment,
                &[1, 2, 3, 4, 5, 6, 7][..padded - length],
            ]
            .concat(),
        );
        let mut file = Zeroizing::new(vec![0; pem::encoded_len(LABEL, LineEnding::LF, &contents)?]);
        let length = pem::encode(LABEL, LineEnding::LF, &contents, &mut file)?.len();
        file.truncate(length);
        Ok(file)
    }
}

fn secret_fields(family: Family) -> usize {
    match family {
        Family::Rsa => 4,
        Family::Ecdsa | Family::Ed25519 => 1,
    }
}

/// An RSA public key has e before n, and a private key has n before e.
fn reordered(family: Family, mut name_and_fields: Vec<&[u8]>) -> Vec<&[u8]> {
    if let Family::Rsa = family {
        name_and_fields.swap(1, 2);
    }
    name_and_fields
}
