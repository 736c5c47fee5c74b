//! Large stores. Counting system calls shows the growth without a clock.

use crate::sandbox::Sandbox;
use std::fs;

#[test]
fn with_10000_keys_signing_costs_the_same_and_listing_grows_linearly() {
    let sandbox = Sandbox::with_key();
    let calls = |command: &str| -> usize {
        let script =
            format!("strace -o trace -e %file,%desc tinkey {command} >out 2>&1 && wc -l <trace");
        sandbox.check(&script).trim().parse().unwrap()
    };
    let mut count = 1;
    let [one, thousand, all] = [1, 1000, 10_000].map(|keys| {
        for index in count..keys {
            let copy = sandbox.path(&format!("store/{index}.key"));
            fs::hard_link(sandbox.path("store/www.key"), copy).unwrap();
        }
        count = keys;
        (calls("sign --key www pass"), calls("list"))
    });
    assert_eq!(sandbox.check("wc -l <out").trim(), "10000");
    assert_eq!(all.0, one.0);
    assert!(all.1 - one.1 <= 11 * (thousand.1 - one.1), "{one:?} {thousand:?} {all:?}");
}
