//! The module on CPUs with AVX-512, which Bochs emulates. docs/testing.md describes the tests.

mod commands;
mod debugger;
mod dumps;
mod keys;
mod line;
mod machine;
mod slice;

use commands::Commands;
use dumps::{Stop, Watch};
use keys::Keys;
use machine::Machine;
use slice::{Place, Slice};
use tinkey_oracle::{skip, soak};
use tinkey_vm::Request;

/// The keys whose requests must be seen to use IFMA. Any other that does is checked in the same way.
const KEYS_WITH_IFMA: &[&str] =
    &["rsa2048", "rsa3072", "rsa4096", "rsa2048-plain", "p256", "ed25519", "x25519"];

/// This is one test, because a boot is slow and so is the first use of `litter` or `drizzle`.
#[test]
fn results_are_right_and_nothing_is_left_in_ram_or_registers() {
    let dir = tempfile::tempdir().unwrap();
    let keys = &Keys::create(dir.path());
    let machine = &Machine::boot(dir.path());
    let slice = &load(machine, keys, "", "avx512");

    let (with_ifma, without): (Vec<&Request>, Vec<_>) =
        keys.requests.iter().partition(|request| slice.uses_ifma(request));
    for request in &without {
        assert!(!KEYS_WITH_IFMA.contains(&&request.key[..]), "{request} does not use IFMA");
    }
    let both = [Place::Product, Place::Anywhere];
    let check_dumps = |stop| {
        let mut watch = Watch::new(machine, slice, &keys.store, stop);
        with_ifma.iter().for_each(|request| watch.observe(request, &both));
        for request in without.iter().copied().chain(&keys.secret_requests) {
            watch.observe(request, &[Place::Anywhere]);
        }
        watch.assert_clean();
        watch.assert_exits_had_work();
        watch
    };
    check_dumps(Stop::AtRandom);

    machine.set_hazard("litter", 1);
    machine.repeat(&keys.requests[0], || slice.check_the_entry());
    machine.set_hazard("drizzle", 1);
    machine.set_hazard("litter", 0);

    let mut commands = Commands::new(machine);
    keys.entries.iter().for_each(|entry| commands.use_key(entry));
    commands.use_secret_keys(keys);
    for (key, command, file) in &keys.lattices {
        commands.use_lattice_key(key, command, file);
    }
    if soak() {
        commands.generate_key();
    } else {
        skip("RSA key generation with AVX-512", "it is slow in Bochs, and needs TINKEY_SOAK=1");
    }
    let clean = check_dumps(Stop::AfterAnNmi);

    // The search's controls come after it, as they leave secrets in RAM.
    let mut leaky = Watch::new(machine, slice, &keys.store, Stop::AfterAnNmi);
    machine.set_hazard("spill", 1);
    with_ifma.iter().for_each(|request| leaky.observe(request, &both));
    let encryption = &keys.secret_requests[0];
    leaky.observe(encryption, &[Place::Anywhere]);
    leaky.assert_caught(&with_ifma, encryption);
    clean.assert_planted_pieces_are_found();

    machine.set_hazard("drizzle", 0);
    machine.run("rmmod tinkey").ok();
    assert!(!load(machine, keys, "baseline=1", "baseline").uses_ifma(&keys.requests[0]));
}

/// Loads the module and unlocks it. `tinkey status` must then name `path`.
fn load<'a>(machine: &'a Machine, keys: &Keys, parameters: &str, path: &str) -> Slice<'a> {
    machine.run(&format!("insmod /tinkey.ko {parameters}")).ok();
    machine.unlock(&keys.store);
    assert_eq!(commands::status(machine, "CPU path"), path);
    Slice::find(machine)
}
