//! The module's KUnit suites, which run as it loads.
//!
//! A KUnit test that passes over something logs a line that starts with `skipped`. This relays it.

use std::fs;
use tinkey_oracle::skip;
use tinkey_vm::{checkout, Guest};

#[test]
fn every_test_in_the_source_ran_and_passed() {
    let guest = Guest::options().boot();
    let log = guest.run("dmesg --notime").ok();
    let passed = |name: &str| {
        log.lines()
            .any(|line| line.trim().starts_with("ok ") && line.ends_with(&format!(" {name}")))
    };
    let (mut suites, mut tests) = (0, 0);
    let files = |dir| fs::read_dir(checkout(dir)).unwrap();
    for file in files("rust/module").chain(files("rust/module/backends")) {
        let source = fs::read_to_string(file.unwrap().path()).unwrap_or_default();
        for suite in source.split("kunit_tests(").skip(1) {
            let name = suite.split_once(')').unwrap().0;
            assert!(passed(name), "the suite {name} did not pass:\n{log}");
            suites += 1;
            for test in suite.split("#[test]").skip(1) {
                let name = test.split_once("fn ").unwrap().1.split_once('(').unwrap().0;
                assert!(passed(name), "the test {name} did not pass:\n{log}");
                tests += 1;
            }
        }
    }
    assert!(tests > 0);
    println!("{tests} KUnit tests in {suites} suites");
    let skipped = log.lines().filter_map(|line| line.strip_prefix("tinkey: skipped "));
    let skipped: Vec<_> = skipped.map(|line| line.split_once(": ").unwrap()).collect();
    assert!(!skipped.is_empty(), "control: KUnit always passes over copker, and must say so");
    skipped.into_iter().for_each(|(what, why)| skip(format_args!("KUnit's {what}"), why));

    assert!(guest.run("tinkey status --json").ok().contains(r#""state": "locked""#));
    assert!(guest.freeze().cpus.iter().all(|cpu| cpu.debug_registers() == [0; 4]));
    guest.finish();
}
