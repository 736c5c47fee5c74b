//! The module on CPUs with AVX-512, which Bochs emulates. docs/testing.md describes the tests.

mod commands;
mod debugger;
mod dumps;
mod keys;
mod line;
mod machine;
mod slice;

use dumps::Watch;
use keys::Keys;
use machine::Machine;
use slice::{Place, Slice};
use tinkey_oracle::{skip, soak};
use tinkey_vm::Request;

/// The keys whose requests must be seen to use IFMA. Any other that does is checked in the same way.
const KEYS_WITH_IFMA: &[&str] =
    &["rsa2048", "rsa3072", "rsa4096", "rsa2048-plain", "p256", "ed25519", "x25519"];

#[test]
fn results_are_right_under_nmis_and_a_parameter_turns_the_path_off() {
    let dir = tempfile::tempdir().unwrap();
    let keys = Keys::create(dir.path());
    let machine = &Machine::boot(dir.path());
    let uses_ifma = |slice: &Slice<'_>| slice.uses_ifma(&keys.requests[0]);

    let slice = load(machine, &keys, "", "avx512");
    assert!(uses_ifma(&slice));
    machine.with_hazard("drizzle", || {
        keys.entries.iter().for_each(|entry| commands::use_key(machine, entry));
        if soak() {
            commands::generate_key(machine);
        } else {
            skip("RSA key generation with AVX-512", "it is slow in Bochs, and needs TINKEY_SOAK=1");
        }
    });

    machine.run("rmmod tinkey").ok();
    assert!(!uses_ifma(&load(machine, &keys, "baseline=1", "baseline")));
}

#[test]
fn requests_leave_nothing_in_ram_or_registers_where_the_controls_are_caught() {
    let dir = tempfile::tempdir().unwrap();
    let keys = Keys::create(dir.path());
    let machine = &Machine::boot(dir.path());
    let slice = &load(machine, &keys, "", "avx512");
    machine.with_hazard("litter", || {
        machine.repeat(&keys.requests[0], || slice.check_the_entry());
    });

    let (with_ifma, without): (Vec<&Request>, Vec<_>) =
        keys.requests.iter().partition(|request| slice.uses_ifma(request));
    for request in &without {
        assert!(!KEYS_WITH_IFMA.contains(&&request.key[..]), "{request} does not use IFMA");
    }
    let check = |stop| {
        let mut watch = Watch::new(machine, slice, &keys.store, stop);
        let both = [Place::Product, Place::Anywhere];
        with_ifma.iter().for_each(|request| watch.observe(request, &both));
        without.iter().for_each(|request| watch.observe(request, &[Place::Anywhere]));
        watch.assert_clean();
        watch.assert_exits_had_work();
        watch
    };
    check(Slice::stop);
    machine.with_hazard("drizzle", || {
        let clean = check(Slice::stop_after_an_nmi);

        // The controls come last, as they leave secrets in RAM.
        let mut leaky = Watch::new(machine, slice, &keys.store, Slice::stop_after_an_nmi);
        machine.with_hazard("spill", || {
            with_ifma.iter().for_each(|request| leaky.observe(request, &[Place::Product]));
        });
        leaky.assert_caught(&with_ifma);
        clean.assert_planted_pieces_are_found();
    });
}

/// Loads the module and unlocks it. `tinkey status` must then name `path`.
fn load<'a>(machine: &'a Machine, keys: &Keys, parameters: &str, path: &str) -> Slice<'a> {
    machine.run(&format!("insmod /tinkey.ko {parameters}")).ok();
    machine.unlock(&keys.store);
    assert_eq!(commands::status(machine, "CPU path"), path);
    Slice::find(machine)
}
