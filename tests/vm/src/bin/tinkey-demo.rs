//! The story that `make demo` tells.

use std::process::{Command, ExitCode};
use tinkey_vm::{Dumps, Findings, Guest, Operation, Store};

const MESSAGE: &[u8] = b"No private key was in RAM to sign this.\n";
const DUMPS: usize = 5;

fn main() -> ExitCode {
    println!("1. Booting Linux in QEMU, with the tinkey module");
    let guest = Guest::options().no_kunit().boot();
    println!("   Linux {}", guest.run("uname -r").ok());

    println!("2. Making an RSA-2048 key with OpenSSL outside the guest, and wrapping it");
    let store = Store::create(&guest, "store");
    let key = store.import("demo", 2048);

    println!("3. tinkey unlock, with the passphrase typed at the guest's terminal");
    guest.unlock(&store);

    println!("4. tinkey sign --key demo message");
    guest.write("message", MESSAGE);
    let sign = format!("{store} sign --key demo message");
    guest.write("signature", guest.run(&sign).bytes());
    guest.write("public.pem", key.rsa.public_key_to_pem().unwrap());
    let verify = ["dgst", "-sha256", "-verify", "public.pem", "-signature", "signature", "message"];
    let verdict = Command::new("openssl").args(verify).current_dir(guest.share()).output().unwrap();
    println!("   OpenSSL says: {}", String::from_utf8_lossy(&verdict.stdout).trim());

    println!(
        "5. Freezing the guest {DUMPS} times in the middle of signing, and dumping all its RAM"
    );
    let (slice, master_key) = (guest.slice(), store.master_key());
    let (mut dumps, mut secrets) =
        (Dumps::default(), store.secrets() + key.signing_secrets(MESSAGE));
    let signer = guest.spawn(&format!("while :; do {sign} >/dev/null; done"));
    for _ in 0..DUMPS {
        let frozen = guest.freeze_when(|cpu| cpu.is_at_work_in(&slice));
        let cpu = frozen.cpu_in(&slice).unwrap();
        secrets = secrets + Operation::read(&frozen, cpu, &master_key).secrets;
        dumps.take(&frozen);
    }
    signer.kill();
    println!("   Looking for any 8 bytes of the key, its intermediates, the master key or the passphrase");
    let with_tinkey = report(&dumps.find(secrets));

    println!("6. The control: one dump while OpenSSL signs in the guest with the same key");
    let pem = store.plaintext_file("demo");
    guest.write("key.pem", std::fs::read(pem).unwrap());
    let signer = guest.spawn("openssl-signer key.pem message control");
    guest.await_file("control", &signer);
    let mut dumps = Dumps::default();
    dumps.take(&guest.freeze());
    signer.kill();
    let with_openssl = report(&dumps.find(key.signing_secrets(MESSAGE)));
    guest.finish();

    println!("\nTraces of the key in RAM: {with_tinkey} with tinkey, {with_openssl} with OpenSSL.");
    if verdict.status.success() && with_tinkey == 0 && with_openssl > 0 {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: the signature must verify, and only OpenSSL may leave traces");
    ExitCode::FAILURE
}

/// Prints and returns the number of addresses at which a piece of a secret starts.
fn report(findings: &Findings) -> usize {
    let count = findings.values().flatten().collect::<std::collections::BTreeSet<_>>().len();
    println!("   {count} traces");
    for (name, addresses) in findings {
        println!("   {:7} of {name}", addresses.len());
    }
    count
}
