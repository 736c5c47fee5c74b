//! Policy, revocation, audit and monitoring. The requests come from an unprivileged user who calls the
//! device directly, so that no check of the client's can stand in for the module's.

mod audit;
mod revocation;
mod rig;
mod rules;

use rig::Rig;

/// The parts share one boot. Each uses keys of its own.
#[test]
fn the_module_enforces_records_and_counts() {
    let rig = Rig::boot();
    rules::uses(&rig);
    rules::rsa_uses(&rig);
    rules::users_and_groups(&rig);
    rules::end_date(&rig);
    rules::narrowing(&rig);
    rules::origin(&rig);
    rules::released_formats(&rig);
    revocation::ends_every_copy(&rig);
    revocation::the_store_and_the_device_may_disagree(&rig);
    revocation::a_damaged_list_refuses_the_unlock(&rig);
    revocation::only_root_fills_the_list(&rig);
    audit::records(&rig);
    audit::monitoring(&rig);
    tinkey_oracle::skip("policies on the tsx backend", "QEMU has no RTM");
    rig.guest.finish();
}
