//! An HTTPS server whose key is in tinkey: `https STORE NAME ADDRESS`. See docs/rustls.md.

use rustls::crypto::ring;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use std::{env, error::Error, thread};
use tinkey::{Hsm, Store};

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let [store, name, address] = &env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: https STORE NAME ADDRESS".into());
    };
    let config = config(tinkey::rustls::certified_key(Hsm::device()?, &Store::new(store), name)?);
    for socket in TcpListener::bind(address)?.incoming() {
        let (config, socket) = (config.clone(), socket?);
        thread::spawn(move || answer(config, socket).inspect_err(|error| eprintln!("{error}")));
    }
    Ok(())
}

/// The only step that differs from a server with a key file.
pub fn config(key: CertifiedKey) -> Arc<ServerConfig> {
    let resolver = Arc::new(SingleCertAndKey::from(key));
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds")]
    let provider = Arc::new(ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .expect("ring has the default versions");
    Arc::new(config.with_no_client_auth().with_cert_resolver(resolver))
}

/// Reads one request, and greets.
pub fn answer(config: Arc<ServerConfig>, socket: TcpStream) -> io::Result<()> {
    socket.set_read_timeout(Some(Duration::from_secs(60)))?;
    let mut tls =
        StreamOwned::new(ServerConnection::new(config).map_err(io::Error::other)?, socket);
    for line in BufReader::new((&mut tls).take(64 << 10)).lines() {
        if line?.is_empty() {
            break;
        }
    }
    tls.write_all(b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nHello from tinkey\n")?;
    tls.conn.send_close_notify();
    tls.flush()
}
