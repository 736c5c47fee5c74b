//! keytool, jarsigner and a TLS 1.3 server, by the recipes of docs/clients.md.

use crate::host::Host;
use crate::machine::Machine;
use tinkey_vm::{checkout, recipe};

/// Enrols a key with the authority of the recipes, and has a client check the server's whole chain.
fn enrol_and_serve() -> String {
    let steps = ["Java", "A certificate authority", "Installing the certificate"]
        .map(|own| recipe("clients", own));
    steps.concat()
        + "java -cp . Server >port &
        until [ -s port ]; do kill -0 $!; sleep 0.2; done
        openssl s_client -connect 127.0.0.1:$(cat port) -tls1_3 -CAfile root.pem -verify_return_error -quiet </dev/null >greeting || true
        wait $!
        grep -x 'hello from Java' greeting\n"
}

fn compile_server() -> String {
    format!("javac -d . '{}'\n", checkout("tests/vm/tests/clients/Server.java").display())
}

#[test]
fn on_the_engine() {
    let host = Host::new();
    let sign = format!("jar cf app.jar passphrase\n{}", recipe("clients", "Code signing"));
    let verify = "jar xf app.jar; jarsigner -verify app.jar | grep -x 'jar verified.'
        openssl pkcs7 -inform der -in META-INF/APP.RSA -print_certs -noout | grep -c ^subject";
    let output = host.check(&format!(
        "{}{}{sign}{verify}\nkeytool $token -delete -alias app >&2",
        compile_server(),
        enrol_and_serve()
    ));
    assert!(output.ends_with("jar verified.\n2\n"), "{output}");
    assert_eq!(host.objects(), ["Private root 726f6f74", "Public root 726f6f74"]);
}

#[test]
fn against_the_module() {
    let machine = Machine::with_memory(768);
    let share = machine.guest.share();
    Host::new().check(&format!("cd '{}'; {}", share.display(), compile_server()));
    let script = enrol_and_serve().replace("/usr/lib/tinkey/", "/usr/local/lib/");
    // These make Java start sooner.
    let settings = "export TINKEY_STORE=/var/lib/tinkey JAVA_TOOL_OPTIONS='-XX:TieredStopAtLevel=1 -XX:+UseSerialGC'";
    machine.guest.run(&format!("{settings}\nrm /var/lib/tinkey/*.key\n{script}")).ok();
    let shown = machine
        .guest
        .run("cd /var/lib/tinkey; tinkey --store . show \"$(basename rsa2048-*.key .key)\" --json")
        .ok();
    assert!(
        shown.contains(r#""generated_unprotected": false"#)
            && shown.contains(r#""verified": true"#),
        "{shown}"
    );
    machine.guest.finish();
}
