//! Signals, pipes and JSON.

use crate::sandbox::Sandbox;
use serde_json::Value;

fn json(sandbox: &Sandbox, command: &str) -> Value {
    serde_json::from_str(&sandbox.check(&format!("{command} --json 2>/dev/null"))).unwrap()
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let sandbox = Sandbox::with_key();
    let closed = || std::io::pipe().unwrap().1;
    for command in ["list", "pubkey www", "status", "sign --key www", "--help"] {
        let output =
            sandbox.command(&format!("tinkey {command}")).stdout(closed()).output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert!(errors.lines().all(|line| line.starts_with("warning:")), "{errors}");
        assert_eq!(output.status.code(), Some(if command == "--help" { 0 } else { 141 }));
    }
    assert!(sandbox
        .command("tinkey sign --key www -o sig")
        .stderr(closed())
        .status()
        .unwrap()
        .success());
}

/// strace sends the signal as the thread that shows progress starts.
#[test]
fn an_interrupted_keygen_stores_nothing() {
    let sandbox = Sandbox::with_key();
    let strace = "strace -o trace -e inject=clone,clone3:signal=TERM";
    let (status, output) = sandbox.run(&format!("{strace} tinkey keygen new --type rsa4096"));
    assert!(status == 143 && output.contains("0 prime candidates tested"), "{status}: {output}");
    assert_eq!(sandbox.check("ls -A store"), "vault\nwww.key\n");
}

#[test]
fn speed_needs_no_store_and_prints_json() {
    let results = json(&Sandbox::new(), "tinkey speed rsa2048 --seconds 0.05 --threads 2");
    let [result] = &results.as_array().unwrap()[..] else { panic!("{results}") };
    assert_eq!((&result["type"], &result["op"]), (&"rsa2048".into(), &"sign".into()));
    assert!(result["per_second"].as_f64().unwrap() > 0.0);
}

#[test]
fn status_and_list_name_the_same_vault() {
    let sandbox = Sandbox::with_key();
    let (status, list) = (json(&sandbox, "tinkey status"), json(&sandbox, "tinkey list"));
    assert_eq!(status["store"]["vault"].as_str().unwrap().len(), 32);
    assert_eq!(status["store"]["vault"], list[0]["vault"]);
    let virtualised = sandbox.succeeds("grep -qw hypervisor /proc/cpuinfo");
    assert_eq!(status["weaknesses"]["hypervisor"], virtualised);
}
