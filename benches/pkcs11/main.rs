//! The PKCS#11 library on the unprotected engine, beside SoftHSM2 with its default settings: bare
//! signatures on one thread, and full TLS handshakes of one nginx process. All use the same keys.

mod client;
mod cpus;
mod nginx;
mod signer;
mod tokens;

use tinkey_benches::{Filter, Pace, Table};
use tokens::{Token, Tokens, PEM_FILE, SOFTHSM};

/// The name of each row of signatures, and the label of its key.
const SIGNATURES: [(&str, &str); 2] = [("rsa2048 sign", "rsa"), ("p256 sign", "p256")];
const HANDSHAKES: &str = "rsa2048 nginx";

fn main() {
    if signer::serve_if_child() {
        return;
    }
    let filter =
        Filter::from_arguments(SIGNATURES.map(|(name, _)| name).iter().chain(&[HANDSHAKES]));
    let tokens = Tokens::create();
    println!("\nThrough PKCS#11. SoftHSM2 and nginx use {}:\n", openssl::version::version());
    let table = Table::start(&[SOFTHSM, PEM_FILE]);
    for (name, key) in SIGNATURES.into_iter().filter(|(name, _)| filter.selects(name)) {
        let start = |token| signer::start(&tokens, token, key);
        let peer = |name: &str| (name == SOFTHSM).then(|| start(Token::SoftHsm));
        table.row(name, Pace::SHORT, |path| start(Token::Tinkey(path)), peer);
    }
    if filter.selects(HANDSHAKES) {
        let start = |token| nginx::start(&tokens, token);
        let peer =
            |name: &str| Some(start(if name == SOFTHSM { Token::SoftHsm } else { Token::PemFile }));
        table.row(HANDSHAKES, Pace::LONG, |path| start(Token::Tinkey(path)), peer);
    }
}
