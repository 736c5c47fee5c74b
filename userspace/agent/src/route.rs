//! The hosts that a connection has come through, as `session-bind@openssh.com` tells them.
//!
//! Each `ssh` on the way binds the connection to its own session. It sends the session's ID, the
//! host's key and the host's signature of that ID, and says whether it forwards the agent or logs in.

use crate::public::{self, Certificate};
use crate::wire::Fields;
use anyhow::{ensure, Context, Result};

/// OpenSSH's limits.
const MAX_HOPS: usize = 16;
const MAX_SESSION_LEN: usize = 128;
/// Enough for a certificate with hundreds of names.
const MAX_HOST_KEY_LEN: usize = 32 << 10;

/// One SSH session, whose host has proved that it has `host_key`.
pub struct Hop {
    /// The blob of a key, or of a certificate whose signature is right.
    pub host_key: Vec<u8>,
    pub session: Vec<u8>,
    /// Otherwise the connection serves the login to this host.
    pub forwards: bool,
}

#[derive(Default)]
pub struct Route {
    hops: Vec<Hop>,
    /// A binding has failed, so a host may be missing from `hops`.
    broken: bool,
}

impl Route {
    pub fn bind(&mut self, request: Fields<'_>) -> Result<()> {
        let bound = verified_hop(request).and_then(|hop| self.push(hop));
        self.broken |= bound.is_err();
        bound.context("cannot bind a connection to its session")
    }

    /// From the agent outwards. There are none for a local program that is not logging in.
    pub fn hops(&self) -> Result<&[Hop]> {
        ensure!(!self.broken, "the connection could not be bound to its session");
        Ok(&self.hops)
    }

    fn push(&mut self, hop: Hop) -> Result<()> {
        ensure!(self.hops.iter().all(|earlier| earlier.forwards), "it already serves a login");
        if let Some(earlier) = self.hops.iter().find(|earlier| earlier.session == hop.session) {
            ensure!(earlier.host_key == hop.host_key, "that session has another host key");
            return Ok(());
        }
        ensure!(self.hops.len() < MAX_HOPS, "it has come through {MAX_HOPS} hosts already");
        self.hops.push(hop);
        Ok(())
    }
}

fn verified_hop(mut request: Fields<'_>) -> Result<Hop> {
    let (host_key, session, signature) = (request.string()?, request.string()?, request.string()?);
    let forwards = request.boolean()?;
    request.end()?;
    ensure!(host_key.len() <= MAX_HOST_KEY_LEN, "the host's key is larger than 32 KiB");
    ensure!((1..=MAX_SESSION_LEN).contains(&session.len()), "the session's ID has a wrong length");
    public::verify(host_key, session, signature).context("the host's signature is refused")?;
    if let Some(certificate) = Certificate::parse(host_key)? {
        certificate.check_signature().context("the certificate's signature is refused")?;
    }
    Ok(Hop { host_key: host_key.into(), session: session.into(), forwards })
}
