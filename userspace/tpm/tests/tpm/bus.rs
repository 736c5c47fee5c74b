//! What passes between the crate and its TPM.

use crate::swtpm::{extend, listen, point_crate_at, tool, Swtpm};
use crate::{enrolled, Peer, PIN};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc::{channel, Receiver};
use std::thread;
use tinkey_tpm::Error;

const START_AUTH_SESSION: u32 = 0x176;
const ECDH_ZGEN: u32 = 0x154;

struct Exchange {
    command: Vec<u8>,
    response: Vec<u8>,
}

fn word(message: &[u8], offset: usize) -> u32 {
    u32::from_be_bytes(message[offset..][..4].try_into().unwrap())
}

fn code(command: &[u8]) -> u32 {
    word(command, 6)
}

fn read_message(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut message = vec![0; 10];
    stream.read_exact(&mut message)?;
    message.resize(word(&message, 2) as usize, 0);
    stream.read_exact(&mut message[10..])?;
    Ok(message)
}

/// Puts a relay between the crate and `tpm`. It calls `before` with each command's code.
fn tap(tpm: &Swtpm, mut before: impl FnMut(u32) + Send + 'static) -> Receiver<Exchange> {
    let (tap_port, [commands, control]) = listen();
    let (port, (log, exchanges)) = (tpm.port, channel());
    thread::spawn(move || {
        for mut client in commands.incoming().flatten() {
            let Ok(command) = read_message(&mut client) else { continue };
            before(code(&command));
            let mut tpm = TcpStream::connect(("127.0.0.1", port)).unwrap();
            tpm.write_all(&command).unwrap();
            let response = read_message(&mut tpm).unwrap();
            let _ = log.send(Exchange { command, response: response.clone() });
            client.write_all(&response).unwrap();
        }
    });
    // The library's only request here sets the locality, to what it is already.
    thread::spawn(move || {
        for mut client in control.incoming().flatten() {
            client.write_all(&[0; 4]).unwrap();
            client.shutdown(Shutdown::Write).unwrap();
            let _ = io::copy(&mut client, &mut io::sink());
        }
    });
    point_crate_at(tap_port);
    exchanges
}

#[test]
fn the_bus_shows_neither_pin_nor_result_and_every_session_is_salted() {
    let tpm = Swtpm::start();
    let bus = tap(&tpm, |_| ());
    let (key, point) = enrolled("7", PIN);
    let result = key.derive(&Peer::new().point(), PIN).unwrap();

    let exchanges: Vec<_> = bus.try_iter().collect();
    let all: Vec<_> =
        exchanges.iter().flat_map(|e| [&e.command[..], &e.response].concat()).collect();
    let shows = |bytes: &[u8]| all.windows(bytes.len()).any(|window| window == bytes);
    assert!(shows(&point[1..33]), "control: the public key does pass in the clear");
    assert!(!shows(PIN.unwrap()) && !shows(&openssl::sha::sha256(PIN.unwrap())) && !shows(&result));

    let sessions = exchanges.iter().filter(|e| code(&e.command) == START_AUTH_SESSION);
    // The first handle is that of the key for the salt. A loaded key's starts with 0x80.
    let salted: Vec<_> = sessions.map(|e| e.command[10] == 0x80).collect();
    assert_eq!(salted, [true; 4]);
}

#[test]
fn a_pcr_that_is_not_bound_may_be_extended_at_the_worst_moment() {
    let tpm = Swtpm::start();
    let ((key, point), peer, port) = (enrolled("7", PIN), Peer::new(), tpm.port);
    let disturb = |mut times: u32| {
        tap(&tpm, move |code| {
            if code == ECDH_ZGEN && times > 0 {
                times -= 1;
                assert!(tool(port, &extend(10)).status().unwrap().success());
            }
        })
    };
    // That is more often than the TPM allows a wrong PIN.
    let bus = disturb(5);
    assert_eq!(key.derive(&peer.point(), PIN), Ok(peer.derive(&point)));
    assert_eq!(bus.try_iter().filter(|e| code(&e.command) == ECDH_ZGEN).count(), 6);

    disturb(u32::MAX);
    let gives_up = Error::Failed("another program keeps extending its PCRs".into());
    assert_eq!(key.derive(&peer.point(), PIN), Err(gives_up));
}

#[test]
fn another_tpm_is_told_nothing_that_depends_on_the_pin() {
    let tpm = Swtpm::start();
    let (key, _) = enrolled("7", PIN);
    tpm.tool("clear");
    let bus = tap(&tpm, |_| ());
    assert_eq!(key.derive(&Peer::new().point(), PIN), Err(Error::OtherTpm));
    let (create_primary, flush_context) = (0x131, 0x165);
    let codes: Vec<_> = bus.try_iter().map(|e| code(&e.command)).collect();
    assert_eq!(codes, [create_primary, flush_context]);
}
