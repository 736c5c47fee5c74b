//! A client of the QEMU Machine Protocol.

use serde_json::{json, Value};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

pub struct Qmp(BufReader<UnixStream>);

impl Qmp {
    pub fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(crate::PATIENCE)).unwrap();
        let mut qmp = Self(BufReader::new(stream));
        qmp.execute("qmp_capabilities", json!({}));
        qmp
    }

    /// Sends a command and returns its result. The greeting and events are skipped.
    pub fn execute(&mut self, command: &str, arguments: Value) -> Value {
        self.send(command, arguments);
        for line in (&mut self.0).lines() {
            let mut reply: Value = serde_json::from_str(&line.unwrap()).unwrap();
            assert!(reply.get("error").is_none(), "QEMU refused {command}: {reply}");
            if let Some(result) = reply.get_mut("return") {
                return result.take();
            }
        }
        panic!("QEMU ended during {command}");
    }

    pub fn send(&mut self, command: &str, arguments: Value) {
        let request = json!({"execute": command, "arguments": arguments}).to_string();
        self.0.get_mut().write_all(request.as_bytes()).expect("QEMU has ended");
    }
}
