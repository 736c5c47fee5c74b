//! A kprobe saves the general registers on the stack, so none may lie in code that handles secrets.

use crate::rig::Rig;
use tinkey_vm::Guest;

#[test]
fn no_kprobe_can_be_put_into_the_assembly_or_an_arenas_code() {
    let rig = Rig::boot(Guest::options());
    let probe = |symbol, offset| {
        rig.guest.run(&Rig::hazard_command(0, "kprobe", rig.guest.symbol(symbol) + offset))
    };
    // Each starts with endbr64, or else with short pushes, so an instruction lies four bytes on.
    for symbol in ["tinkey_slice", "tinkey_debugreg_load", "tinkey_arena_run"] {
        probe(symbol, 4).fails_with("Invalid argument");
    }
    probe("tinkey_fpu_begin", 0).ok();

    // The arena's code has many functions. The register backend's `sha2` only queues steps.
    let blacklist = rig.run("cat /sys/kernel/debug/kprobes/blacklist");
    let address = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let range = |line: &str| address(&line[..18])..address(&line[19..37]);
    let ranges: Vec<_> = blacklist.lines().map(range).collect();
    let functions =
        rig.run(r"grep -E ' [tT] .*(curve25519_dalek|sha2|7compute).*\[tinkey\]' /proc/kallsyms | grep -v tinkey_registers");
    assert!(functions.lines().count() > 10);
    for line in functions.lines() {
        assert!(ranges.iter().any(|range| range.contains(&address(&line[..16]))), "{line}");
    }
    rig.guest.finish();
}
