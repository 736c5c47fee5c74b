//! The ssh-agent behind `tinkey agent`. docs/ssh.md is its manual.
//!
//! It serves the keys of a store, and the keys that `ssh-add` gives it. It wraps those at once, wipes
//! its copies of their plaintext, and never writes to the store. The libraries that parse a key
//! free some memory unwiped, so a program should install an allocator that wipes: see
//! [`tinkey::scrubbed`].

#![forbid(unsafe_code)]
// A catch-all would give a new variant the behaviour of an old one, and still compile.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod added;
mod askpass;
mod attached;
mod constraints;
mod destinations;
mod lock;
mod login;
mod message;
mod private;
mod public;
mod route;
mod service;
mod signature;
mod socket;
mod stored;
mod wire;

pub use attached::check_certificate;
pub use socket::Socket;

use anyhow::{ensure, Context, Result};
use route::Route;
use service::Service;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use stored::StoredKeys;
use tinkey::{Hsm, Store, Zeroizing};

/// Further clients wait until a connection ends.
const MAX_CONNECTIONS: usize = 512;

/// Serves the keys of a store, and those that clients add.
pub struct Agent {
    service: Service,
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
        let stored = StoredKeys::new(hsm.clone(), store, names, report)?;
        Ok(Self { service: Service::new(hsm, stored), report })
    }

    /// Starts to serve connections, each on a thread of its own, until the process ends.
    pub fn spawn(self, socket: &Socket) -> Result<()> {
        let (agent, listener) = (Arc::new(self), socket.listener()?);
        let timer = agent.clone();
        thread::Builder::new().spawn(move || timer.service.added.expire_forever())?;
        thread::Builder::new().spawn(move || agent.accept(&listener))?;
        Ok(())
    }

    fn accept(self: Arc<Self>, listener: &UnixListener) {
        // Each connection holds a clone of it.
        let tickets = Arc::new(());
        for stream in listener.incoming() {
            while Arc::strong_count(&tickets) > MAX_CONNECTIONS {
                thread::sleep(Duration::from_millis(50));
            }
            let (agent, ticket) = (self.clone(), tickets.clone());
            let served = stream.and_then(|stream| {
                thread::Builder::new().spawn(move || {
                    let _ticket = ticket;
                    agent.converse(stream).unwrap_or_else(|error| (agent.report)(&error));
                })
            });
            if let Err(error) = served.context("cannot take a connection") {
                (self.report)(&error);
                // Descriptors or threads have run out, until another connection ends.
                thread::sleep(Duration::from_secs(1));
            }
        }
    }

    fn converse(&self, mut stream: UnixStream) -> Result<()> {
        let (mut length, mut route) = ([0; 4], Route::default());
        while stream.read_exact(&mut length).is_ok() {
            let length = u32::from_be_bytes(length) as usize;
            ensure!(length <= message::MAX_LEN, "a request is larger than 256 KiB");
            // It may hold a private key or a password, which must be gone when the client hears back.
            let mut request = Zeroizing::new(vec![0; length]);
            stream.read_exact(&mut request).context("a request was cut short")?;
            let response = self.service.respond(&request, &mut route);
            drop(request);
            let response = response.unwrap_or_else(|error| {
                (self.report)(&error);
                vec![message::FAILURE]
            });
            let response = wire::strings(&[&response]);
            stream.write_all(&response).context("a client left before its answer")?;
        }
        Ok(())
    }
}
