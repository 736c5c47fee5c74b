//! What a client signs to log in: RFC 4252, section 7, and OpenSSH's variant that names the host.

use crate::wire::Fields;
use anyhow::{bail, ensure, Result};

const USERAUTH_REQUEST: u8 = 50;

pub struct Login<'a> {
    pub session: &'a [u8],
    pub user: &'a str,
    /// Only `publickey-hostbound-v00@openssh.com` has it.
    pub host_key: Option<&'a [u8]>,
}

impl<'a> Login<'a> {
    /// Fails unless `data` is exactly a login with the key or certificate `blob`.
    pub fn parse(data: &'a [u8], blob: &[u8]) -> Result<Self> {
        let mut fields = Fields(data);
        let session = fields.string()?;
        ensure!(fields.byte()? == USERAUTH_REQUEST, "it is another message");
        let user = fields.name()?;
        ensure!(fields.string()? == b"ssh-connection", "it is for another service");
        let method = fields.string()?;
        ensure!(fields.byte()? == 1, "it asks for no signature");
        let (algorithm, key) = (fields.string()?, fields.string()?);
        ensure!(key == blob, "it names another key");
        ensure!(key_type(algorithm) == Fields(blob).string()?, "it names another algorithm");
        let host_key = match method {
            b"publickey" => None,
            b"publickey-hostbound-v00@openssh.com" => Some(fields.string()?),
            _ => bail!("it uses another method"),
        };
        fields.end()?;
        Ok(Self { session, user, host_key })
    }
}

/// Only RSA's signature algorithms have other names than their keys.
fn key_type(algorithm: &[u8]) -> &[u8] {
    match algorithm {
        b"rsa-sha2-256" | b"rsa-sha2-512" => b"ssh-rsa",
        b"rsa-sha2-256-cert-v01@openssh.com" | b"rsa-sha2-512-cert-v01@openssh.com" => {
            b"ssh-rsa-cert-v01@openssh.com"
        }
        _ => algorithm,
    }
}
