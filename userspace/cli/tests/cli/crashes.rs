//! `kill -9` before, and a full disk in, each system call that a write of the store makes on a file.
//! strace injects both.

use crate::sandbox::Sandbox;
use std::collections::HashMap;
use std::fs;

const CAN_FILL_THE_DISK: [&str; 8] =
    ["mkdir", "openat", "write", "fsync", "link", "linkat", "rename", "renameat"];

/// `is_old` and `is_new` are scripts that succeed on a store that is whole and in that state.
fn interrupt_everywhere(sandbox: &Sandbox, command: &str, is_old: &str, is_new: &str) {
    sandbox.check("mkdir before && if test -e store; then cp -a store before; fi");
    let strace = |options: &str| {
        sandbox.run(&format!("rm -rf store; cp -a before/. .; strace -o trace {options} {command}"))
    };
    let (status, output) = strace("-e trace=%file,%desc");
    assert_eq!(status, 0, "{output}");
    let trace = fs::read_to_string(sandbox.path("trace")).unwrap();
    let calls: Vec<_> = trace.lines().filter_map(|line| Some(line.split_once('(')?.0)).collect();

    // No injection shows what a power cut would lose, so check the order that prevents it.
    let durable = calls.iter().map(|call| if call.starts_with("rename") { "rename" } else { call });
    let durable: Vec<_> =
        durable.filter(|call| ["write", "fsync", "rename"].contains(call)).collect();
    assert!(durable.join(" ").contains("write fsync rename fsync"), "{durable:?}");

    let (mut counts, mut olds, mut news) = (HashMap::new(), 0, 0);
    for call in calls {
        let nth = *counts.entry(call).and_modify(|count| *count += 1).or_insert(1);
        if ["execve", "mmap"].contains(&call) {
            continue;
        }
        let fills = CAN_FILL_THE_DISK.contains(&call.trim_end_matches('2'));
        for fault in ["signal=KILL"].into_iter().chain(fills.then_some("error=ENOSPC")) {
            let (status, output) = strace(&format!("-e inject={call}:{fault}:when={nth}"));
            let context = format!("{fault} at {call} number {nth}: status {status}\n{output}");
            assert_eq!(status == 137, fault == "signal=KILL", "{context}");
            assert!(!output.contains("panicked"), "{context}");
            if sandbox.succeeds(is_new) {
                news += 1;
            } else {
                assert!(status != 0 && sandbox.succeeds(is_old), "{context}");
                assert!(
                    sandbox.succeeds(&format!("{command} && {is_new}")),
                    "retry after {context}"
                );
                olds += 1;
            }
            assert!(!sandbox.path("store/.pending").exists(), "{context}");
        }
    }
    assert!(olds > 0 && news > 0, "{olds} old and {news} new states");
}

fn signs(key: &str, passphrase_file: &str) -> String {
    format!(
        "tinkey --passphrase-file {passphrase_file} sign --key {key} pass \
         | tinkey verify --key www --signature - pass"
    )
}

#[test]
fn init() {
    let sandbox = Sandbox::new();
    sandbox.check("openssl genrsa -out key.pem 1024");
    let (is_old, is_new) = ("! test -e store/vault", "tinkey import www key.pem");
    interrupt_everywhere(&sandbox, "tinkey init --kdf-memory 1", is_old, is_new);
}

#[test]
fn passwd() {
    let sandbox = Sandbox::with_key();
    sandbox.check("echo another > new");
    let command = "tinkey passwd --new-passphrase-file new";
    interrupt_everywhere(&sandbox, command, &signs("www", "pass"), &signs("www", "new"));
}

#[test]
fn import() {
    let is_old = format!("! test -e store/new.key && {}", signs("www", "pass"));
    let command = "tinkey import new key.pem";
    interrupt_everywhere(&Sandbox::with_key(), command, &is_old, &signs("new", "pass"));
}
