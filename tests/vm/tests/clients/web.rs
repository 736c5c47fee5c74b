//! The recipes of docs/web-servers.md. Both servers run as daemons, with workers that cannot open
//! the device or the store.

use crate::machine::{Machine, NAMES};
use tinkey_vm::{Findings, Output, Scanner, Secrets};

const NGINX_CONF: &str = "
    user www-data;
    worker_processes 2;
    pid /run/nginx.pid;
    error_log /run/nginx.log;
    include /etc/nginx/modules-enabled/*.conf;
    events {}
    http {
        access_log off;
        client_header_timeout 1h;
        root /run/www;
        include /etc/nginx/conf.d/*.conf;
    }";

const APACHE_CONF: &str = "
    LoadModule mpm_event_module /usr/lib/apache2/modules/mod_mpm_event.so
    LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
    LoadModule ssl_module /usr/lib/apache2/modules/mod_ssl.so
    User www-data
    Group www-data
    ServerName localhost
    Listen 127.0.0.1:443
    StartServers 1
    ThreadsPerChild 4
    MinSpareThreads 1
    Timeout 3600
    DefaultRuntimeDir /run
    PidFile /run/apache2.pid
    ErrorLog /run/apache2.log
    DocumentRoot /run/www
    Include /etc/apache2/sites-enabled/*.conf";

/// The signature algorithms that make a server use each key of [`NAMES`].
const ALGORITHMS: [&str; 2] = ["rsa_pss_rsae_sha256", "ecdsa_secp256r1_sha256"];

#[test]
fn nginx_and_apache() {
    let machine = Machine::boot();
    machine.write("nginx.conf", NGINX_CONF);
    machine.write("apache2.conf", APACHE_CONF);
    let prepare = "mkdir -p /etc/nginx/conf.d /etc/nginx/modules-enabled /etc/apache2/sites-enabled
        mkdir -p /var/lib/nginx /run/www
        cp nginx.conf /etc/nginx; cp apache2.conf /etc/apache2; echo hello >/run/www/page";
    machine.guest.run(prepare).ok();
    for heading in ["Certificates", "nginx", "Apache"] {
        machine.follow("web-servers", heading).ok();
    }
    machine.guest.run("cat /etc/tinkey/*.crt >/run/trusted.pem").ok();
    let scalar = Secrets::of("scalar", &machine.p256.private_key().to_vec());
    let scanner = Scanner::new(machine.store.secrets() + machine.rsa.secrets() + scalar);
    let nginx = format!("'{}/usr/sbin/nginx' -e /run/nginx.log", machine.unpacked);

    start(&machine, "nginx", &nginx);
    serves_each_version_with_each_key(&machine);
    reload(&machine, &nginx);
    recovers_from_a_lock(&machine, "nginx");
    assert_eq!(dump_under_load(&machine, &scanner, true), Findings::new());
    stop(&machine, "nginx");

    start(&machine, "apache2", "apache2 -f /etc/apache2/apache2.conf");
    serves_each_version_with_each_key(&machine);
    recovers_from_a_lock(&machine, "apache2");
    assert_eq!(dump_under_load(&machine, &scanner, true), Findings::new());
    asks_for_a_restart_after_a_rekey(&machine, "apache2");
    stop(&machine, "apache2");

    // The control: the same nginx and the same keys, from PEM files.
    for (name, key) in NAMES.into_iter().zip(machine.keys()) {
        machine.write(&format!("{name}.pem"), key.private_key_to_pem_pkcs8().unwrap());
    }
    let to_pem =
        r#"sed -i "s|engine:.*object=\(.*\);type=private|$PWD/\1.pem|" /etc/nginx/conf.d/*"#;
    start(&machine, "nginx", &format!("{to_pem}\n{nginx}"));
    let found = dump_under_load(&machine, &scanner, false);
    assert!(["p", "q", "d", "scalar"].iter().all(|&name| found.contains_key(name)), "{found:?}");
    machine.guest.finish();
}

/// Shell that prints the workers of a server that have given up root.
fn workers(server: &str) -> String {
    format!(
        "grep -lsx \"PPid:.$(cat /run/{server}.pid)\" /proc/[0-9]*/status |
            xargs -r grep -ls \"^Uid:.$(id -u www-data).$(id -u www-data)\" || true"
    )
}

fn start(machine: &Machine, server: &str, command: &str) {
    let script = format!(
        "{command} </dev/null >>/run/{server}.log 2>&1 || {{ cat /run/{server}.log; exit 1; }}
        until [ -s /run/{server}.pid ] && [ \"$({})\" ]; do
            ! grep -E 'emerg|AH00016' /run/{server}.log || exit 1
            sleep 0.5
        done",
        workers(server)
    );
    machine.guest.run(&script).ok();
}

/// Also checks that no worker crashed, as its successor would hide that.
fn stop(machine: &Machine, server: &str) {
    let script = format!(
        "kill $(cat /run/{server}.pid)
        while [ -e /run/{server}.pid ]; do sleep 0.5; done
        cat /run/{server}.log"
    );
    let log = machine.guest.run(&script).ok();
    let crashes = ["exited on signal", "exit signal", "panicked"];
    assert!(!crashes.iter().any(|words| log.contains(words)), "{log}");
}

/// Fetches a page. The client checks the server's signature and its certificate.
fn fetch(machine: &Machine, version: &str, algorithm: &str) -> Output {
    machine.guest.run(&format!(
        "printf 'GET /page HTTP/1.0\\r\\n\\r\\n' | openssl s_client -connect 127.0.0.1:443 -{version} \
            -sigalgs {algorithm} -brief -ign_eof -ignore_unexpected_eof -verify_return_error \
            -CAfile /run/trusted.pem -no-CApath -no-CAstore"
    ))
}

#[track_caller]
fn serves(machine: &Machine, version: &str, key: usize) {
    let output = fetch(machine, version, ALGORITHMS[key]);
    let protocol = version.replace("tls1_", "Protocol version: TLSv1.");
    for line in [&protocol, &format!("OU = {}\n", NAMES[key]), "Verification: OK"] {
        if !output.stderr.replace("OU=", "OU = ").contains(line) {
            panic!("no {line:?} in {output:?}\n{}", machine.guest.run("cat /run/*.log").ok());
        }
    }
    assert!(output.ok().ends_with("hello"));
}

fn serves_each_version_with_each_key(machine: &Machine) {
    for version in ["tls1_2", "tls1_3"] {
        (0..NAMES.len()).for_each(|key| serves(machine, version, key));
    }
}

fn reload(machine: &Machine, nginx: &str) {
    let script = format!(
        "until old=$({workers}); [ $(echo $old | wc -w) = 2 ]; do sleep 0.5; done
        {nginx} -s reload
        for status in $old; do
            while [ -e $status ]; do ! grep emerg /run/nginx.log || exit 1; sleep 0.5; done
        done",
        workers = workers("nginx")
    );
    machine.guest.run(&script).ok();
    (0..NAMES.len()).for_each(|key| serves(machine, "tls1_3", key));
}

fn recovers_from_a_lock(machine: &Machine, server: &str) {
    machine.guest.run("tinkey lock").ok();
    fetch(machine, "tls1_3", ALGORITHMS[0]).fails_with("alert internal error");
    machine.guest.run(&format!("grep 'the device is locked' /run/{server}.log")).ok();
    machine.guest.unlock(&machine.store);
    serves(machine, "tls1_3", 0);
}

fn asks_for_a_restart_after_a_rekey(machine: &Machine, server: &str) {
    let rekey = "cp store/vault /var/lib/tinkey; rm /var/lib/tinkey/damaged.key
        tinkey --store /var/lib/tinkey rekey";
    machine.guest.converse(rekey, &[("Passphrase:", machine.store.passphrase())]).ok();
    fetch(machine, "tls1_3", ALGORITHMS[0]).fails_with("alert internal error");
    machine.guest.run(&format!("grep 'restart this program' /run/{server}.log")).ok();
}

/// Scans all of RAM during a stream of handshakes: with the module, in the middle of a signature.
fn dump_under_load(machine: &Machine, scanner: &Scanner, with_module: bool) -> Findings {
    let clients = ["aRSA", "aECDSA"].map(|key| {
        machine.guest.spawn(&format!(
            "exec openssl s_time -connect 127.0.0.1:443 -new -time 3600 -tls1_2 -cipher ECDHE+{key} \
                -no-CAfile -no-CApath -no-CAstore >/run/{key}.load"
        ))
    });
    // The clients print a star for each handshake.
    let wait =
        "for key in aRSA aECDSA; do until grep -qsF '**' /run/$key.load; do sleep 0.5; done; done";
    machine.guest.run(wait).ok();
    let frozen = if with_module { machine.guest.freeze_in_slice() } else { machine.guest.freeze() };
    let findings = scanner.scan(&frozen.dump());
    drop(frozen);
    for client in clients {
        assert_eq!(client.kill().status, 128 + libc::SIGKILL, "the load ended early");
    }
    machine.guest.run("rm /run/*.load").ok();
    findings
}
