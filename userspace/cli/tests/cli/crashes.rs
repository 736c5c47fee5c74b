//! `kill -9` before, and a full disk in, each system call by which a write of the store opens or changes a file.
//! strace injects both.

use crate::sandbox::Sandbox;
use std::collections::HashMap;
use std::fs;

const CAN_FILL_THE_DISK: [&str; 8] =
    ["mkdir", "openat", "write", "fsync", "link", "linkat", "rename", "renameat"];

/// A kill before one of these leaves the same files as a kill before the next call.
const CHANGE_NOTHING: [&str; 14] = [
    "access",
    "close",
    "execve",
    "fcntl",
    "fgetxattr",
    "fstat",
    "getdents64",
    "lgetxattr",
    "mmap",
    "newfstatat",
    "poll",
    "pread64",
    "read",
    "statx",
];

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
        if CHANGE_NOTHING.contains(&call) {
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

/// A script that succeeds if the slots have exactly these names.
fn has_slots(names: &str) -> String {
    format!("test \"$(tinkey slot list | cut -d' ' -f1 | xargs)\" = '{names}'")
}

#[test]
fn slot_add() {
    let state = |names| format!("{} && {}", has_slots(names), signs("www", "pass"));
    let (is_old, is_new) = (state("passphrase"), state("passphrase laptop"));
    let sandbox = Sandbox::with_slots();
    sandbox.check("tinkey slot reset");
    interrupt_everywhere(&sandbox, "tinkey slot add laptop --holder laptop.pub", &is_old, &is_new);
}

#[test]
fn slot_remove() {
    let state = |names| format!("{} && {}", has_slots(names), signs("www", "pass"));
    let (is_old, is_new) = (state("passphrase laptop paper"), state("passphrase paper"));
    interrupt_everywhere(&Sandbox::with_slots(), "tinkey slot remove laptop", &is_old, &is_new);
}

/// With no passphrase slot, the new vault is in format 2 and has its mark in another place.
#[test]
fn rekey_by_a_recovery_code() {
    let sandbox = Sandbox::with_slots();
    sandbox.check("tinkey slot remove passphrase --slot laptop --via ./ask");
    let is_old = format!("{} && cmp store/vault before/store/vault", has_slots("laptop paper"));
    let is_new = format!(
        "{} && ! cmp store/vault before/store/vault && ! test -e store/vault.rekey \
         && tinkey passwd --slot paper --passphrase-file code --new-passphrase-file pass && {}",
        has_slots("laptop paper"),
        signs("www", "pass"),
    );
    let command = "tinkey rekey --slot paper --passphrase-file code";
    interrupt_everywhere(&sandbox, command, &is_old, &is_new);
}

fn with_two_keys() -> Sandbox {
    let sandbox = Sandbox::with_key();
    sandbox.check("tinkey import second key.pem && chmod 640 store/www.key");
    sandbox
}

#[test]
fn rekey() {
    let sandbox = with_two_keys();
    let [www, second] = ["www", "second"].map(|key| signs(key, "pass"));
    let signs_or_names_the_fix = |signs| {
        format!(
            "{{ ({signs}) 2>errors || {{ grep 'run `tinkey rekey`' errors && touch mixed; }}; }}"
        )
    };
    let is_old = [&www, &second].map(signs_or_names_the_fix).join(" && ");
    let is_new = format!(
        "test \"$(ls -A -I 'vault.old-*' store)\" = \"$(ls -A before/store)\" \
         && cmp store/vault.old-* before/store/vault && ! cmp store/vault before/store/vault \
         && test $(stat -c %a store/www.key) = 640 && {www} && {second}"
    );
    interrupt_everywhere(&sandbox, "tinkey rekey", &is_old, &is_new);
    assert!(sandbox.path("mixed").exists(), "no fault fell between two keys");
}

/// A power cut may lose any change that no later `fsync` covers.
#[test]
fn rekey_syncs_each_step_before_the_next_depends_on_it() {
    let trace = with_two_keys()
        .check("strace -o trace tinkey rekey 2>/dev/null && grep -oE '^(fsync|rename)' trace");
    let steps = [
        "fsync fsync fsync",          // the keys and the old vault, not yet in place
        "fsync rename fsync",         // vault.rekey
        "rename rename rename fsync", // those
        "rename fsync",               // the vault
    ];
    assert_eq!(trace.trim().replace('\n', " "), steps.join(" "));
}

#[test]
fn import() {
    let is_old = format!("! test -e store/new.key && {}", signs("www", "pass"));
    let command = "tinkey import new key.pem";
    interrupt_everywhere(&Sandbox::with_key(), command, &is_old, &signs("new", "pass"));
}
