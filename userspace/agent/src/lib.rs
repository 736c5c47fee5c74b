//! The ssh-agent behind `tinkey agent`. docs/ssh.md is its manual.
//!
//! It lists keys and signs, and answers every other request with a failure. It keeps no key: each
//! request reads the store, so keys that are added or deleted count at once.

#![forbid(unsafe_code)]
// A catch-all would give a new variant the behaviour of an old one, and still compile.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod keys;
mod signature;
mod socket;

pub use socket::Socket;

use anyhow::{bail, ensure, Context, Result};
use keys::Keys;
use ssh_agent_lib::proto::{Request, Response};
use ssh_agent_lib::ssh_encoding::{Decode, Encode};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use tinkey::{Hsm, Store, Zeroizing};

/// OpenSSH's limits on a message and on a list of keys.
const MAX_MESSAGE_LEN: usize = 256 << 10;
const MAX_IDENTITIES: usize = 2048;

/// Serves the keys of a store.
pub struct Agent {
    hsm: Hsm,
    keys: Keys,
    report: fn(&anyhow::Error),
}

impl Agent {
    /// Offers the keys in `names`, in that order, or if there are none, every key that SSH can use.
    /// The protocol's failures carry no reason, so each reason goes to `report`.
    pub fn new(
        hsm: Hsm,
        store: Store,
        names: Vec<String>,
        report: fn(&anyhow::Error),
    ) -> Result<Self> {
        Ok(Self { keys: Keys::new(hsm.clone(), store, names, report)?, hsm, report })
    }

    /// Starts to serve connections, each on a thread of its own, until the process ends.
    pub fn spawn(self, socket: &Socket) -> Result<()> {
        let (agent, listener) = (Arc::new(self), socket.listener()?);
        thread::Builder::new().spawn(move || {
            for stream in listener.incoming() {
                let served = stream.and_then(|stream| {
                    let agent = agent.clone();
                    thread::Builder::new()
                        .spawn(move || agent.converse(stream).map_err(|e| (agent.report)(&e)))
                });
                if let Err(error) = served.context("cannot take a connection") {
                    (agent.report)(&error);
                    // Descriptors or threads have run out, until another connection ends.
                    thread::sleep(Duration::from_secs(1));
                }
            }
        })?;
        Ok(())
    }

    fn converse(&self, mut stream: UnixStream) -> Result<()> {
        let mut length = [0; 4];
        while stream.read_exact(&mut length).is_ok() {
            let length = u32::from_be_bytes(length) as usize;
            ensure!(length <= MAX_MESSAGE_LEN, "a request is larger than 256 KiB");
            // `ssh-add` sends private keys.
            let mut request = Zeroizing::new(vec![0; length]);
            stream.read_exact(&mut request).context("a request was cut short")?;
            let response = self.respond(&request).unwrap_or_else(|error| {
                (self.report)(&error);
                Response::Failure
            });
            let mut bytes = Vec::new();
            response.encode_prefixed(&mut bytes)?;
            stream.write_all(&bytes).context("a client left before its answer")?;
        }
        Ok(())
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "every other request is refused")]
    fn respond(&self, mut request: &[u8]) -> Result<Response> {
        match Request::decode(&mut request).context("a request is malformed or unknown")? {
            Request::RequestIdentities => {
                let identities = self.keys.identities()?;
                let count = identities.len();
                let response = Response::IdentitiesAnswer(identities);
                ensure!(
                    count <= MAX_IDENTITIES && response.encoded_len()? <= MAX_MESSAGE_LEN,
                    "OpenSSH cannot take a list of {count} keys: choose some with --key"
                );
                Ok(response)
            }
            Request::SignRequest(request) => {
                let (name, key) = self.keys.find(request.credential.key_data())?;
                let signature = signature::sign(&self.hsm, &key, &request.data, request.flags);
                Ok(Response::SignResponse(signature.context(format!("cannot sign with {name:?}"))?))
            }
            // Every login tries one, and goes on without it.
            Request::Extension(_) => Ok(Response::Failure),
            _ => bail!("the agent only lists and signs: use `tinkey import`, `delete` or `lock`"),
        }
    }
}
