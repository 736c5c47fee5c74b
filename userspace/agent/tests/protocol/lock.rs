//! Locking the agent with a password.

use crate::rig::{addition, ask, listed, message, signature, Rig, FAILURE, REMOVE_ALL, SUCCESS};
use std::time::{Duration, Instant};
use tinkey::KeyType;

const LOCK: u8 = 22;
const UNLOCK: u8 = 23;

#[test]
fn a_locked_agent_shows_nothing_and_changes_nothing() {
    let rig = Rig::new();
    rig.add(KeyType::P256);
    let (stream, (added, request)) = (&mut rig.connect(), addition(b""));
    assert_eq!(ask(stream, &request), SUCCESS);
    let keys = listed(stream);
    assert_eq!(keys.len(), 2);
    for password in [&b"lunch"[..], b""] {
        assert_eq!(ask(stream, &message(UNLOCK, &[password])), FAILURE);
        assert_eq!(ask(&mut rig.connect(), &message(LOCK, &[password])), SUCCESS);
        assert!(listed(stream).is_empty());
        assert!(keys.iter().all(|key| signature(stream, key, b"").is_none()));
        for request in [
            addition(b"").1,
            message(18, &[&added]),
            REMOVE_ALL.into(),
            message(LOCK, &[b"dinner"]),
            message(UNLOCK, &[b"dinner"]),
        ] {
            assert_eq!(ask(stream, &request), FAILURE);
        }
        assert_eq!(ask(stream, &message(UNLOCK, &[password])), SUCCESS);
        assert_eq!(listed(stream), keys);
        assert!(keys.iter().all(|key| signature(stream, key, b"").is_some()));
    }
}

#[test]
fn guesses_on_many_connections_wait_for_each_other() {
    let rig = Rig::new();
    assert_eq!(ask(&mut rig.connect(), &message(LOCK, &[b"lunch"])), SUCCESS);
    let start = Instant::now();
    std::thread::scope(|scope| {
        for guess in 0..5 {
            let (mut stream, request) = (rig.connect(), message(UNLOCK, &[&[guess]]));
            scope.spawn(move || assert_eq!(ask(&mut stream, &request), FAILURE));
        }
    });
    assert!(start.elapsed() >= Duration::from_millis(100 + 200 + 300 + 400 + 500));
}
