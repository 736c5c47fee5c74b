//! The list of revoked keys, in the store and in the module.

use super::rig::{Rig, NEVER, USER};
use std::fs;
use tinkey_abi::errno::{EIDRM, ENOKEY, ENOSPC};
use tinkey_abi::operation::RESTRICT;
use tinkey_abi::{uses, MAX_REVOKED};
use tinkey_vm::device::policy;

pub fn ends_every_copy(rig: &Rig) {
    rig.tinkey("keygen doomed").ok();
    rig.tinkey("keygen spared").ok();
    let verdicts = || ["doomed", "spared"].map(|name| rig.signs(USER, &rig.store.wrapped(name)));
    let only_signing = policy(uses::SIGN, NEVER, &[], &[]);
    let copy = rig.call(USER, RESTRICT, &rig.store.wrapped("doomed"), &only_signing).unwrap();
    assert_eq!(verdicts(), [0, 0]);

    // A user who owns a store, and so could write its list, is told that this would not be enough.
    rig.guest.run("cp -r store /tmp/own; chown -R 1001 /tmp/own").ok();
    let as_user = |arguments| rig.guest.run(&format!("{USER} tinkey --store /tmp/own {arguments}"));
    as_user("revoke doomed").fails_with("run this as root");
    rig.guest.run("test ! -e /tmp/own/revoked").ok();

    rig.tinkey("revoke doomed").ok();
    assert_eq!((verdicts(), rig.signs(USER, &copy)), ([EIDRM, 0], EIDRM));
    assert_eq!(rig.call(USER, RESTRICT, &copy, &only_signing), Err(EIDRM));
    assert!(as_user("show doomed --json").ok().contains(r#""revoked": true"#));

    let reload = "busybox rmmod tinkey; load-module copker=1";
    for (script, command) in [("tinkey lock", "unlock"), (reload, "unlock"), ("", "rekey")] {
        rig.guest.run(script).ok();
        rig.tinkey(command).ok();
        assert_eq!(verdicts(), [EIDRM, 0], "{script}; {command}");
    }
}

/// Neither a store that cannot be written nor an unlock without the list goes unnoticed.
pub fn the_store_and_the_device_may_disagree(rig: &Rig) {
    rig.tinkey("keygen stolen").ok();
    rig.guest.run("mkdir store/.pending").ok();
    rig.tinkey("revoke stolen").fails_with("only until the next lock");
    assert_eq!(rig.signs(USER, &rig.store.wrapped("stolen")), EIDRM);

    rig.guest.run("rmdir store/.pending; mkdir bare; cp store/vault bare; tinkey lock").ok();
    rig.guest
        .run(&format!(
            "echo {} | tinkey --store bare --passphrase-file - unlock",
            rig.store.passphrase()
        ))
        .ok();
    rig.tinkey("status --check >/dev/null").fails_with("lacks some of the store's revoked keys");
    assert!(rig.tinkey("show doomed").stderr.contains("has not been told"));
}

pub fn a_damaged_list_refuses_the_unlock(rig: &Rig) {
    let (path, doomed) = (rig.store.dir().join("revoked"), rig.store.wrapped("doomed"));
    let text = fs::read_to_string(&path).unwrap();
    rig.guest.run("tinkey lock; sed -i '$d' store/revoked").ok();
    rig.tinkey("unlock").fails_with("run `tinkey revoke --repair`");
    assert_eq!(rig.signs(USER, &doomed), ENOKEY);
    rig.tinkey("revoke --repair").ok();
    assert_eq!(fs::read_to_string(&path).unwrap(), text);
    rig.tinkey("unlock").ok();
    assert_eq!(rig.signs(USER, &doomed), EIDRM);
}

pub fn only_root_fills_the_list(rig: &Rig) {
    let revoke =
        |who: &str, count: usize| rig.guest.run(&format!("{who} tinkey-guest revoke {count}")).ok();
    let listed = || rig.json("status")["revoked_keys"].as_u64().unwrap();
    for who in [USER, &format!("{USER} unshare --map-root-user")] {
        assert_eq!(revoke(who, 1), libc::EPERM.to_string());
    }
    assert_eq!((revoke("", MAX_REVOKED + 1), listed()), (ENOSPC.to_string(), 1));
    assert_eq!((revoke("", 100_000), listed()), ("0".into(), 100_001));
    assert_eq!(
        ["doomed", "spared"].map(|name| rig.signs(USER, &rig.store.wrapped(name))),
        [EIDRM, 0]
    );
    rig.tinkey("lock").ok();
    assert_eq!(listed(), 0);
    rig.tinkey("unlock").ok();
    assert_eq!(listed(), 1);
}
