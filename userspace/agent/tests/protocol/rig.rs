//! An agent in this process, and what a client needs to talk to it.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Output};
use tinkey::{Hsm, Key, KeyType, MasterKey, Store};
use tinkey_agent::{Agent, Socket};

pub const FAILURE: [u8; 1] = [5];
pub const SUCCESS: [u8; 1] = [6];
pub const LIST: [u8; 1] = [11];
pub const REMOVE_ALL: [u8; 1] = [19];

pub struct Rig {
    pub hsm: Hsm,
    pub store: Store,
    _socket: Socket,
    dir: tempfile::TempDir,
}

impl Rig {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let hsm = Hsm::unprotected(&MasterKey::generate().unwrap()).unwrap();
        let store = Store::new(dir.path().join("store"));
        std::fs::create_dir(store.dir()).unwrap();
        let socket = Socket::bind(&dir.path().join("s")).unwrap();
        Agent::new(hsm.clone(), store.clone(), Vec::new(), |_| ()).unwrap().spawn(&socket).unwrap();
        Self { hsm, store, _socket: socket, dir }
    }

    /// Makes a key in the store, with the name of its type.
    pub fn add(&self, key_type: KeyType) -> Key {
        let key = self.hsm.generate(key_type).unwrap();
        self.store.insert(&key_type.to_string(), &key).unwrap();
        key
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn connect(&self) -> UnixStream {
        UnixStream::connect(self.path("s")).unwrap()
    }

    /// Runs a script that must succeed, and returns its output.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        let output = self.shell(script);
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into()
    }

    #[track_caller]
    pub fn refuses(&self, script: &str) {
        let errors = String::from_utf8(self.shell(script).stderr).unwrap();
        assert!(errors.contains("agent refused operation"), "{script}: {errors}");
    }

    /// The blob in the file `NAME.pub`.
    pub fn blob(&self, name: &str) -> Vec<u8> {
        blob(&std::fs::read_to_string(self.path(&format!("{name}.pub"))).unwrap())
    }

    /// `new NAME [OPTION...]` makes a key file, by default of Ed25519.
    fn shell(&self, script: &str) -> Output {
        let new = "new() { n=$1; shift; ssh-keygen -q -t ed25519 -N '' -C $n -f $n \"$@\"; }";
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("{new}\n{script}")]).current_dir(&self.dir);
        shell.env("SSH_AUTH_SOCK", self.path("s")).output().unwrap()
    }
}

pub fn blob(line: &str) -> Vec<u8> {
    openssl::base64::decode_block(line.split(' ').nth(1).unwrap()).unwrap()
}

pub fn string(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub fn strings(parts: &[&[u8]]) -> Vec<u8> {
    parts.iter().flat_map(|part| string(part)).collect()
}

pub fn message(number: u8, parts: &[&[u8]]) -> Vec<u8> {
    [vec![number], strings(parts)].concat()
}

pub fn read_string(reader: &mut impl Read) -> Vec<u8> {
    let mut length = [0; 4];
    reader.read_exact(&mut length).unwrap();
    let mut bytes = vec![0; u32::from_be_bytes(length) as usize];
    reader.read_exact(&mut bytes).unwrap();
    bytes
}

pub fn ask(stream: &mut UnixStream, request: &[u8]) -> Vec<u8> {
    stream.write_all(&string(request)).unwrap();
    read_string(stream)
}

/// The signature, unless the agent refuses. An RSA key uses SHA-512.
pub fn signature(stream: &mut UnixStream, blob: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let response = ask(stream, &[message(13, &[blob, data]), vec![0, 0, 0, 4]].concat());
    (response != FAILURE).then(|| read_string(&mut response.strip_prefix(&[14]).unwrap()))
}

/// The blobs that the agent lists.
pub fn listed(stream: &mut UnixStream) -> Vec<Vec<u8>> {
    let response = ask(stream, &LIST);
    let (count, mut rest) = response.strip_prefix(&[12]).unwrap().split_first_chunk().unwrap();
    let identity = |_| (read_string(&mut rest), read_string(&mut rest)).0;
    (0..u32::from_be_bytes(*count)).map(identity).collect()
}

/// The blob of a new Ed25519 key, and the request that adds it. Constraints can be appended.
pub fn addition(comment: &[u8]) -> (Vec<u8>, Vec<u8>) {
    let key = openssl::pkey::PKey::generate_ed25519().unwrap();
    let (public, seed) = (key.raw_public_key().unwrap(), key.raw_private_key().unwrap());
    let pair = [&seed[..], &public].concat();
    (strings(&[b"ssh-ed25519", &public]), message(25, &[b"ssh-ed25519", &public, &pair, comment]))
}
