//! The PKCS#11 library on the unprotected engine, beside SoftHSM2 with its default settings: bare
//! signatures on one thread, and full TLS handshakes of one nginx process. All use the same keys.

mod nginx;
mod signer;
mod tokens;

use std::time::{Duration, Instant};
use tinkey_benches::Rates;
use tokens::{Token, Tokens};

const ROUNDS: usize = 31;
const TURN: Duration = Duration::from_millis(100);
/// Hides AVX-512 IFMA from OpenSSL, which SoftHSM2 and nginx compute with.
const WITHOUT_IFMA: (&str, &str) = ("OPENSSL_ia32cap", ":~0x200000");

type Environment = &'static [(&'static str, &'static str)];
/// Takes one turn, and gives the operations per second.
type Turn = Box<dyn FnMut() -> f64>;

fn main() {
    if signer::serve_if_child() {
        return;
    }
    let tokens = Tokens::create();
    println!("\n{}", openssl::version::version());
    println!("| operation | key in | per second | tinkey's ratio to it |\n|---|---|---:|---:|");
    let both = [Token::Tinkey, Token::SoftHsm];
    for (operation, key) in [("PKCS#11 RSA-2048 sign", "rsa"), ("PKCS#11 P-256 sign", "p256")] {
        compare(operation, &both, |token, environment| {
            signer::start(&tokens, token, key, environment)
        });
    }
    let all = [Token::Tinkey, Token::SoftHsm, Token::PemFile];
    compare("nginx RSA-2048 handshake", &all, |token, environment| {
        nginx::start(&tokens, token, environment)
    });
}

/// Prints the table's rows for one operation. tinkey comes first.
fn compare(operation: &str, tokens: &[Token], start: impl Fn(Token, Environment) -> Turn) {
    // A first turn, not counted, also keeps two SoftHSM2 logins from writing its token at once.
    let start = |token, environment| {
        let mut turn = start(token, environment);
        turn();
        turn
    };
    let mut contenders = Vec::new();
    for &token in tokens {
        contenders.push((token.name().to_owned(), start(token, &[]), Rates::default()));
        if token != Token::Tinkey && is_x86_feature_detected!("avx512ifma") {
            let name = format!("{}, IFMA off", token.name());
            contenders.push((name, start(token, &[WITHOUT_IFMA]), Rates::default()));
        }
    }
    for _ in 0..ROUNDS {
        contenders.iter_mut().for_each(|(_, turn, rates)| rates.0.push(turn()));
    }
    for (name, _, rates) in &contenders {
        let (ratio, rate) = (contenders[0].2.ratio_to(rates), rates.per_second());
        println!("| {operation} | {name:20} | {rate:7.1} | {ratio:.2} |");
    }
}

/// Repeats `operation` for one turn, and gives its rate.
fn rate_of(mut operation: impl FnMut()) -> f64 {
    let (start, mut count) = (Instant::now(), 0.0);
    while start.elapsed() < TURN {
        operation();
        count += 1.0;
    }
    count / start.elapsed().as_secs_f64()
}
