//! Keys from `ssh-add -h`. OpenSSH's own agent holds the hosts' keys. It also gets the same keys and
//! requests as ours, which shows that the expected answers are OpenSSH's.

use crate::rig::{
    addition, ask, listed, message, read_string, signature, string, strings, Rig, FAILURE, SUCCESS,
};
use std::io::Read;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

const HOSTBOUND: &[u8] = b"publickey-hostbound-v00@openssh.com";

/// The hosts `a` to `d`, which have keys of four types, and a user's `key`.
struct Network {
    rig: Rig,
    openssh: Child,
}

impl Network {
    fn new() -> Self {
        let rig = Rig::new();
        let mut command = Command::new("ssh-agent");
        command.arg("-Da").arg(rig.path("openssh")).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut openssh = command.spawn().unwrap();
        // It prints the socket's name once it listens.
        openssh.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        let network = Self { rig, openssh };
        network.rig.run(
            "new key; new a; new b -t ecdsa; new c -t ecdsa -b 521; new d -t rsa -b 2048
            for host in a b c d; do echo $host $(cat $host.pub); done >hosts
            SSH_AUTH_SOCK=openssh ssh-add a b c d",
        );
        network
    }

    fn restrict(&self, options: &str) {
        let add = format!("ssh-add -H hosts {options} key");
        self.rig.run(&format!("{add}; SSH_AUTH_SOCK=openssh {add}"));
    }

    fn connect_to_openssh(&self) -> UnixStream {
        UnixStream::connect(self.rig.path("openssh")).unwrap()
    }

    fn binding(&self, host: &str, session: &[u8], forwards: bool) -> Vec<u8> {
        let key = self.rig.blob(host);
        let proof = signature(&mut self.connect_to_openssh(), &key, session).unwrap();
        let fields = message(27, &[b"session-bind@openssh.com", &key, session, &proof]);
        [fields, vec![forwards.into()]].concat()
    }

    /// A connection to each agent. In the route "a>b", `a` forwards to a login at `b`. In "a>", it
    /// forwards to a program that has bound nothing. Sessions have the names of their hosts.
    fn connect(&self, route: &str) -> [UnixStream; 2] {
        let mut streams = [self.rig.connect(), self.connect_to_openssh()];
        for hop in route.split_inclusive('>') {
            let host = hop.trim_end_matches('>');
            let binding = self.binding(host, host.as_bytes(), host != hop);
            streams.iter_mut().for_each(|stream| assert_eq!(ask(stream, &binding), SUCCESS));
        }
        streams
    }

    fn login(&self, session: &str, user: &str, host: Option<&str>) -> Vec<u8> {
        let method = if host.is_some() { HOSTBOUND } else { b"publickey" };
        [
            string(session.as_bytes()),
            message(50, &[user.as_bytes(), b"ssh-connection", method]),
            message(1, &[b"ssh-ed25519", &self.rig.blob("key")]),
            host.map_or(Vec::new(), |host| string(&self.rig.blob(host))),
        ]
        .concat()
    }

    #[track_caller]
    fn signs(&self, route: &str, data: &[u8]) -> bool {
        let key = self.rig.blob("key");
        let [ours, theirs] = self.connect(route).map(|mut to| signature(&mut to, &key, data));
        assert_eq!(ours, theirs, "{route}");
        ours.is_some()
    }

    #[track_caller]
    fn logs_in(&self, route: &str, user: &str) -> bool {
        let host = route.trim_end_matches('>').rsplit('>').next().unwrap();
        self.signs(route, &self.login(host, user, Some(host)))
    }

    #[track_caller]
    fn lists(&self, route: &str) -> bool {
        let key = self.rig.blob("key");
        let [ours, theirs] = self.connect(route).map(|mut to| listed(&mut to).contains(&key));
        assert_eq!(ours, theirs, "{route}");
        ours
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.openssh.kill().unwrap();
        self.openssh.wait().unwrap();
    }
}

#[test]
fn each_step_of_a_route_must_be_permitted() {
    let network = Network::new();
    network.restrict("-h a -h 'ad?in*@d' -h 'a>b' -h 'b>git@c'");
    for (route, user, listed, signs) in [
        ("a", "me", true, true),
        ("b", "me", false, false),
        ("d", "admin2", true, true),
        ("d", "me", true, false),
        ("a>", "me", true, false),
        ("d>", "admin", false, false),
        ("a>b", "me", true, true),
        ("a>c", "git", false, false),
        ("a>d", "admin", false, false),
        ("d>b", "me", false, false),
        ("b>c", "git", false, false),
        ("a>b>c", "git", true, true),
        ("a>b>c", "root", true, false),
        ("a>b>c>", "git", false, false),
    ] {
        let found = (network.lists(route), network.logs_in(route, user));
        assert_eq!(found, (listed, signs), "{user} by {route}");
    }
    assert!(network.lists(""));
}

#[test]
fn only_a_login_to_the_bound_session_is_signed() {
    let network = Network::new();
    network.restrict("-h a -h 'a>b'");
    let login = network.login("a", "me", Some("a"));
    assert!(network.signs("a", &login));
    assert!(network.signs("a", &network.login("a", "me", None)));
    assert!(!network.signs("", &login));
    assert!(!network.signs("a>b", &network.login("b", "me", None)));
    assert!(!network.signs("a>b", &login));
    assert!(!network.signs("a", &network.login("a", "me", Some("b"))));
    assert!(!network.signs("a", &[&login[..], &[0]].concat()));

    let (key, [mut stream, _]) = (network.rig.blob("key"), network.connect("a"));
    let login = network.login("a", "", Some("a"));
    for index in 0..login.len() {
        let mut changed = login.clone();
        changed[index] ^= 1;
        assert_eq!(signature(&mut stream, &key, &changed), None, "{index}");
    }
}

#[test]
fn a_host_certificate_counts_if_it_is_valid_for_that_host() {
    let network = Network::new();
    network.rig.run("new ca; new other; echo @cert-authority '*.example' $(cat ca.pub) >>hosts");
    network.restrict("-h www.example");
    let certify = |options| {
        let certify = format!("ssh-keygen -q {options} -I a a.pub");
        network.rig.run(&format!("{certify}; SSH_AUTH_SOCK=openssh ssh-add a"));
    };
    for (options, signs) in [
        ("-s ca -h -n mail.example,www.example", true),
        ("-s ca -h -n www.example -V -5m:+1h", true),
        ("-s ca -h -n mail.example", false),
        ("-s ca -h -n www.example -V -2h:-1h", false),
        ("-s ca -h -n www.example -V +1h:+2h", false),
        ("-s ca -n www.example", false),
        ("-s other -h -n www.example", false),
    ] {
        certify(options);
        assert_eq!(network.logs_in("a-cert", "me"), signs, "{options}");
    }

    // The agent of OpenSSH 9.2 refuses a pattern, so these are asked only of ours.
    for (options, signs) in [
        ("-s ca -h -n '*.example'", true),
        ("-s ca -h -n '*.test'", false),
        ("-s ca -h", true),
        ("-s ca -h -n www.example -O critical:unknown", false),
    ] {
        certify(options);
        let [mut ours, _] = network.connect("a-cert");
        let login = network.login("a-cert", "me", Some("a-cert"));
        let signed = signature(&mut ours, &network.rig.blob("key"), &login);
        assert_eq!(signed.is_some(), signs, "{options}");
    }

    // The host's own signature is right, and the last byte of the authority's is wrong.
    let mut binding = network.binding("a-cert", b"a", false);
    let rest = &mut &binding[1..];
    let fields = [read_string(rest), read_string(rest)];
    binding[strings(&[&fields[0], &fields[1]]).len()] ^= 1;
    assert_eq!(ask(&mut network.rig.connect(), &binding), FAILURE);
}

#[test]
fn a_binding_that_fails_bars_restricted_keys_but_no_others() {
    let network = Network::new();
    network.restrict("-h a -h b -h 'a>b'");
    let (free, request) = addition(b"");
    assert_eq!(ask(&mut network.rig.connect(), &request), SUCCESS);
    let mut refused = vec![
        ("b", network.binding("a", b"a", false)),
        ("a>", network.binding("b", b"a", false)),
        ("a>", network.binding("b", &[0; 129], false)),
        ("", message(27, &[b"session-bind@openssh.com"])),
    ];
    for host in ["a", "b", "c", "d"] {
        let mut binding = network.binding(host, b"x", true);
        *binding.iter_mut().nth_back(1).unwrap() ^= 1;
        refused.push(("", binding));
    }
    for (route, binding) in refused {
        let [mut stream, _] = network.connect(route);
        assert_eq!(ask(&mut stream, &binding), FAILURE);
        ask(&mut stream, &network.binding("b", b"b", false));
        let login = network.login("b", "me", Some("b"));
        assert_eq!(signature(&mut stream, &network.rig.blob("key"), &login), None);
        assert_eq!(listed(&mut stream), [&free[..]]);
        assert!(signature(&mut stream, &free, b"").is_some());
    }

    let stream = &mut network.rig.connect();
    let binds = |&hop: &u8| ask(stream, &network.binding("a", &[hop], true)) == SUCCESS;
    assert_eq!((0..20).take_while(binds).count(), 16);
}

#[test]
fn a_host_cannot_remove_a_hidden_key_or_lose_its_binding_to_the_lock() {
    let network = Network::new();
    network.restrict("-h a");
    let (key, stream) = (network.rig.blob("key"), &mut network.rig.connect());
    let [lock, unlock] = [22, 23].map(|number| message(number, &[b"lunch"]));
    for request in [lock, network.binding("b", b"b", true), unlock] {
        assert_eq!(ask(stream, &request), SUCCESS);
    }
    assert!(listed(stream).is_empty());
    assert_eq!(ask(stream, &message(18, &[&key])), FAILURE);
    assert!(network.logs_in("a", "me"));
}

#[test]
fn destinations_count_towards_a_full_agent() {
    let rig = Rig::new();
    let host = [strings(&[b"", b"host", b"", &[0; 200_000]]), vec![0]].concat();
    let step = string(&strings(&[&strings(&[b"", b"", b""]), &host, b""]));
    let constraint = message(255, &[b"restrict-destination-v00@openssh.com", &step]);
    let stream = &mut rig.connect();
    let adds = |_: &_| ask(stream, &[&addition(b"").1[..], &constraint].concat()) == SUCCESS;
    assert_eq!((0..100).take_while(adds).count(), 20);
}
