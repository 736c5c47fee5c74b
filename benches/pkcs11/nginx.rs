//! Full TLS 1.3 handshakes, with X25519, of one nginx process on loopback. Tokens go through libp11.

use crate::client::Client;
use crate::cpus::Cpus;
use crate::signer::Running;
use crate::tokens::{Token, Tokens, PIN};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};
use tinkey_benches::Timer;

/// Enough that the server never waits for one.
const CLIENTS: usize = 6;

pub fn start(tokens: &Tokens, token: Token) -> Timer {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let key = match token {
        Token::PemFile => "rsa.pem".into(),
        Token::Tinkey(_) | Token::SoftHsm => format!(
            "engine:pkcs11:pkcs11:token={};object=rsa;type=private;pin-value={PIN}",
            token.name()
        ),
    };
    let engine = if token == Token::PemFile { "" } else { "ssl_engine pkcs11;" };
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|name| format!("{name}_temp_path temporary;")).concat();
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; {engine} events {{}}
        http {{
            access_log off; {temporary}
            server {{
                listen {address} ssl;
                ssl_protocols TLSv1.3; ssl_ecdh_curve X25519; ssl_session_tickets off;
                ssl_certificate rsa.crt; ssl_certificate_key '{key}';
            }}
        }}"
    );
    tokens.write("nginx.conf", configuration);
    let mut command = tokens.command(program(), token);
    command
        .args(["-e", "stderr", "-g", "error_log stderr;", "-c", "nginx.conf", "-p"])
        .arg(tokens.dir());
    let mut server = Running::start(&mut command);
    let [server_cpu, client_cpus] = Cpus::last_and_rest();
    server_cpu.confine(server.child.id());
    while TcpStream::connect(address).is_err() {
        assert!(server.child.try_wait().unwrap().is_none(), "nginx failed");
        thread::sleep(Duration::from_millis(10));
    }

    let client = Client::trusting(&tokens.dir().join("rsa.crt"));
    let time = move |count| {
        let _until_the_last_turn = &server;
        let (start, begun) = (Instant::now(), AtomicU32::new(0));
        let work = || {
            client_cpus.confine(0);
            while begun.fetch_add(1, Ordering::Relaxed) < count {
                client.handshake(address);
            }
        };
        thread::scope(|scope| (0..CLIENTS).for_each(|_| drop(scope.spawn(work))));
        start.elapsed()
    };
    // nginx listens before it has finished starting. The next server will rewrite its files.
    time(1);
    Box::new(time)
}

/// The nginx that `scripts/setup --tests` unpacked.
fn program() -> String {
    let mut bash = Command::new("bash");
    bash.args(["-ec", r#". ../scripts/env.sh; printf %s "$cache/clients/usr/sbin/nginx""#]);
    String::from_utf8(bash.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap().stdout)
        .unwrap()
}
