//! Bochs, through its debugger. The guest runs only during a call that says so.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{channel, Receiver};
use std::{fs, thread};
use tinkey_vm::PATIENCE;

/// The vector and mask registers.
#[derive(Debug, Default, PartialEq)]
pub struct Vectors {
    /// The words of ZMM0 to ZMM31, each from the lowest up.
    pub zmm: [[u64; 8]; 32],
    pub masks: [u64; 8],
}

/// A running Bochs. Dropping this kills it. Registers and addresses are those of CPU 0.
pub struct Debugger {
    bochs: Child,
    /// All that the debugger prints from one prompt to the next.
    answers: Receiver<String>,
    /// The file through which memory is read.
    scratch: PathBuf,
}

impl Debugger {
    /// Starts a command that becomes Bochs, and waits for the first prompt.
    pub fn start(command: &mut Command, scratch: PathBuf) -> Self {
        let mut bochs = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, answers)) = (bochs.stdout.take().unwrap(), channel());
        thread::spawn(move || {
            let mut answer = String::new();
            for piece in BufReader::new(output).split(b'>').map_while(Result::ok) {
                answer += &String::from_utf8_lossy(&piece);
                if answer.trim_end_matches(char::is_numeric).ends_with("<bochs:") {
                    let _ = sender.send(std::mem::take(&mut answer));
                }
            }
            if !answer.trim().is_empty() {
                eprintln!("Bochs ended with: {answer}");
            }
        });
        let debugger = Self { bochs, answers, scratch };
        debugger.answers.recv_timeout(PATIENCE).expect("Bochs did not start");
        debugger
    }

    fn ask(&self, command: &str) -> String {
        let mut input = self.bochs.stdin.as_ref().unwrap();
        // While a CPU is halted, Bochs naps unless it has input. The space is that input.
        input.write_all(format!("{command}\n ").as_bytes()).expect("Bochs has ended");
        let answer = self.answers.recv_timeout(PATIENCE);
        answer.unwrap_or_else(|error| panic!("no answer from Bochs ({error}) to {command}"))
    }

    /// Runs so many instructions on each CPU. Bochs's breakpoints in time do not work with two CPUs.
    pub fn run_for(&self, instructions: u64) {
        self.ask(&format!("s all {instructions}"));
    }

    /// Runs the guest until CPU 0 is about to execute the instruction at `address`.
    pub fn run_to(&self, address: u64) {
        self.run_any_cpu_to(address);
        while self.register("rip") != address {
            self.run_any_cpu_to(address);
        }
    }

    /// Runs the guest until either CPU is about to execute the instruction at `address`.
    pub fn run_any_cpu_to(&self, address: u64) {
        self.ask(&format!("lb {address:#x}"));
        self.ask("c");
        self.ask("set $cpu = 0");
        let list = self.ask("blist");
        let line = list.lines().find(|line| line.contains("lbreakpoint")).expect(&list);
        self.ask(&format!("delete {}", line.split_whitespace().next().unwrap()));
    }

    /// A general register, such as `rsp`, or `rip`.
    pub fn register(&self, name: &str) -> u64 {
        words_after(&self.ask("r"), &format!("{name:3}:"))[0]
    }

    /// DR0 to DR3.
    pub fn debug_registers(&self) -> [u64; 4] {
        let text = self.ask("dreg");
        std::array::from_fn(|number| words_after(&text, &format!("DR{number}="))[0])
    }

    pub fn vectors(&self) -> Vectors {
        let text = self.ask("zmm");
        let vector = |number| {
            let mut words = words_after(&text, &format!("VMM[{number:02}]:"));
            words.reverse();
            words.try_into().expect(&text)
        };
        let mask = |number| words_after(&text, &format!("K{number}:"))[0];
        Vectors { zmm: std::array::from_fn(vector), masks: std::array::from_fn(mask) }
    }

    /// A number in the state of an emulated device.
    pub fn parameter(&self, name: &str) -> u64 {
        let answer = self.ask(&format!("show {name:?}"));
        let value = answer.split_once(" = ").expect(&answer).1.split_whitespace().next().unwrap();
        value.parse().expect(&answer)
    }

    /// Memory at a virtual address.
    pub fn read(&self, address: u64, size: usize) -> Vec<u8> {
        let answer = self.ask(&format!("writemem {:?} {address:#x} {size}", self.scratch));
        let bytes = fs::read(&self.scratch).expect(&answer);
        fs::remove_file(&self.scratch).unwrap();
        assert_eq!(bytes.len(), size, "{answer}");
        bytes
    }

    /// Zeroes four bytes at a physical address.
    pub fn clear(&self, address: u64) {
        self.ask(&format!("setpmem {address:#x} 4 0"));
    }

    /// The word at a virtual address.
    pub fn word(&self, address: u64) -> u64 {
        u64::from_le_bytes(self.read(address, 8).try_into().unwrap())
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        let _ = self.bochs.kill();
        let _ = self.bochs.wait();
    }
}

/// The 64-bit words that follow `label` on its line, in hexadecimal.
fn words_after(text: &str, label: &str) -> Vec<u64> {
    let (_, rest) = text.split_once(label).unwrap_or_else(|| panic!("no {label} in {text}"));
    let line = rest.lines().next().unwrap().replace("0x", "").replace(['_', ' '], "");
    let word = |text| u64::from_str_radix(str::from_utf8(text).ok()?, 16).ok();
    line.as_bytes().chunks_exact(16).map_while(word).collect()
}
