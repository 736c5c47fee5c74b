//! Shell scripts in a running guest. `tinkey-guest serve` is the other end.

use crate::PATIENCE;
use serde_json::{json, Value};
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{channel, Receiver, Sender};
use std::sync::{Arc, Mutex};

/// Where the reply to each request goes, or `None` once the guest has ended.
type Replies = Arc<Mutex<Option<Vec<Sender<Output>>>>>;

/// The serial line to `tinkey-guest serve`.
pub struct Jobs {
    requests: Mutex<Box<dyn Write + Send>>,
    replies: Replies,
}

impl Jobs {
    /// Takes the two directions of the line.
    pub fn new(lines: impl Read + Send + 'static, requests: impl Write + Send + 'static) -> Self {
        let replies: Replies = Arc::new(Mutex::new(Some(Vec::new())));
        let waiting = replies.clone();
        std::thread::spawn(move || {
            let lines = BufReader::new(lines).lines().map_while(Result::ok);
            for reply in lines.map_while(|line| serde_json::from_str(&line).ok()) {
                let (id, status, stdout, stderr): (usize, i32, String, String) = reply;
                let stdout = stdout.chars().map(|latin1| latin1 as u8).collect();
                let output = Output { status, stdout, stderr };
                let _ = waiting.lock().unwrap().as_ref().unwrap()[id].send(output);
            }
            *waiting.lock().unwrap() = None;
        });
        Self { requests: Mutex::new(Box::new(requests)), replies }
    }

    /// Sends a request, with one of the verbs that the other end knows.
    pub fn start(&self, verb: &str, argument: Value) -> Job<'_> {
        let (sender, reply) = channel();
        let id = self.replies.lock().unwrap().as_mut().map(|replies| {
            replies.push(sender);
            replies.len() - 1
        });
        let id = id.expect("the guest has ended");
        let line = format!("{}\n", json!([id, verb, argument]));
        self.requests.lock().unwrap().write_all(line.as_bytes()).expect("the guest has ended");
        Job { jobs: self, id, reply, line }
    }
}

/// A script in the background. If this is dropped, the script runs on.
pub struct Job<'a> {
    jobs: &'a Jobs,
    id: usize,
    reply: Receiver<Output>,
    line: String,
}

impl Job<'_> {
    /// Waits until the script has ended, and all that shares its output.
    #[track_caller]
    pub fn wait(self) -> Output {
        match self.reply.recv_timeout(PATIENCE) {
            Ok(output) => output,
            Err(error) => panic!("no reply from the guest ({error}) to {}", self.line),
        }
    }

    /// The output, once, if the script has ended.
    pub fn try_wait(&self) -> Option<Output> {
        self.reply.try_recv().ok()
    }

    /// Sends SIGKILL to the script's process group, and waits.
    #[track_caller]
    pub fn kill(self) -> Output {
        self.jobs.start("kill", self.id.into()).wait();
        self.wait()
    }
}

/// What a script left.
#[derive(Debug)]
pub struct Output {
    /// The exit status, or 128 plus the fatal signal.
    pub status: i32,
    /// Its standard output.
    pub stdout: Vec<u8>,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn bytes(self) -> Vec<u8> {
        let stdout = String::from_utf8_lossy(&self.stdout);
        assert!(self.status == 0, "exit status {}:\n{stdout}{}", self.status, self.stderr);
        self.stdout
    }

    /// Asserts success, and returns the standard output as trimmed text.
    #[track_caller]
    pub fn ok(self) -> String {
        String::from_utf8_lossy(&self.bytes()).trim().into()
    }

    /// Asserts failure, with `cause` on standard error and nothing on standard output.
    #[track_caller]
    pub fn fails_with(self, cause: &str) {
        let named = self.stderr.contains(cause);
        assert!(self.status != 0 && named && self.stdout.is_empty(), "not {cause:?}: {self:?}");
    }
}
