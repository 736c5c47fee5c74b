//! `kill -9` before, and a full disk in, each system call by which the library changes a store. strace
//! injects both. And writers that run at once.

use crate::host::Host;

const CALLS: &str = "mkdir,rename,renameat,renameat2,linkat,unlink,unlinkat,fsync";

/// A store whose key `www` came with a chain, and has since got another ID.
fn host() -> Host {
    let host = Host::new();
    host.check(
        "issue() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $1.key -subj /CN=$1 -out $1.pem \"${@:2}\"; }
        issue ca; issue www -CA ca.pem -CAkey ca.key; tinkey import www www.key; cat www.pem ca.pem | tinkey cert attach www -
        p11 --set-id 01 --id 777777 --type privkey; cp -a store before",
    );
    host
}

/// Whether a search finds a public key.
fn finds(host: &Host, query: &str) -> bool {
    let (status, _, errors) = host.run(&format!("p11 --read-object --type pubkey {query}"));
    // OpenSC 0.23 goes on to convert an EC key from memory that it has freed, which can fail.
    let is_found = status == 0 || errors.contains("cannot create EVP_PKEY");
    assert!(is_found || errors.contains("object not found"), "{errors}");
    is_found
}

/// The token is as before or as after, to a listing and to a search, and a second try succeeds.
fn interrupt_everywhere(arguments: &str, id: &str) {
    let host = host();
    let state = || (host.objects(), finds(&host, &format!("--id {id}")));
    let strace = |options: &str| {
        host.check("rm -r store; cp -a before store");
        // The first search mends the index, which the copy has made stale.
        assert!(finds(&host, "--label www"));
        host.run(&format!("strace -o trace {options} \"${{p11[@]}}\" {arguments} || exit"))
    };
    let old = state();
    assert_eq!(strace(&format!("-e trace={CALLS}")).0, 0);
    let (new, trace) = (state(), host.check("cut -d'(' -f1 trace | grep -v '^+++'"));
    assert_ne!(old, new);

    let (calls, mut seen): (Vec<_>, _) = (trace.lines().collect(), [0; 2]);
    for (index, call) in calls.iter().enumerate() {
        let nth = calls[..=index].iter().filter(|other| other == &call).count();
        // A kill before a sync leaves the same files as one before the next call.
        let fault = if ["fsync", "mkdir"].contains(call) { "error=ENOSPC" } else { "signal=KILL" };
        let (status, ..) = strace(&format!("-e inject={call}:{fault}:when={nth}"));
        let now = state();
        assert!(now == new || now == old && status != 0, "{fault} at {call} {nth}: {now:?}");
        if now == old {
            host.check(&format!("p11 {arguments}"));
            assert_eq!(state(), new, "a second try after {fault} at {call} {nth}");
        }
        seen[usize::from(now == new)] += 1;
    }
    assert!(seen[0] > 0 && seen[1] > 0, "{seen:?}");
}

#[test]
fn generating() {
    interrupt_everywhere("--keypairgen --key-type EC:prime256v1 --label new --id 02", "02");
}

#[test]
fn changing() {
    interrupt_everywhere("--set-id 02 --id 777777 --type pubkey", "02");
}

#[test]
fn destroying_a_private_key() {
    interrupt_everywhere("--delete-object --type privkey --id 01", "777777");
}

#[test]
fn destroying_a_certificate() {
    interrupt_everywhere("--delete-object --type cert --id 01", "777777");
}

#[test]
fn writers_at_once_lose_nothing() {
    let host = Host::new();
    host.check(
        "for id in {10..19}; do p11 --keypairgen --key-type EC:prime256v1 --label same --id $id & done; wait
        for id in {10..19}; do for half in priv pub; do p11 --set-id 1$id$((id % 10)) --id $id --type ${half}key & done; done; wait",
    );
    assert!((10..20).all(|id| finds(&host, &format!("--id 1{id}{}", id % 10))));
    let halves = ["Private", "Public"]
        .map(|half| (10..20).map(move |id| format!("{half} same 1{id}{}", id % 10)));
    assert_eq!(host.objects(), Vec::from_iter(halves.into_iter().flatten()));
}
