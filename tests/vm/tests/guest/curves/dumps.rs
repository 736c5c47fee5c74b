//! What a reader of all RAM finds of scalars and nonces.

use crate::dumps::Watch;
use crate::{soak, unlocked};
use std::fs;
use tinkey_core::curve::Curve;
use tinkey_oracle::curve::generate;
use tinkey_vm::{assert_found, wait_for, Guest, Request, Scanner, Secrets, Store};

#[test]
fn no_piece_of_a_scalar_or_nonce_where_the_controls_are_caught() {
    let (guest, store) = unlocked(Guest::options());
    let mut watch = Watch::new(&guest, &store);
    let mut all = Secrets::default();
    for curve in Curve::ALL {
        let (name, key) = (curve.descriptor().name, generate(curve));
        store.import_pem(name, &key.private_key_to_pem_pkcs8().unwrap());
        for request in Request::all_on(curve, &key, &generate(curve)) {
            all = all + dump(&guest, &store, &mut watch, &request);
        }
    }
    println!("{} dumps in tinkey_slice", watch.dumps.count());
    watch.dumps.take(&guest.freeze());
    watch.assert_clean(all.clone());

    // Control for what is only ever in registers: the end of each secret, planted in the guest.
    let ends = all.iter().flat_map(|(_, bytes)| *bytes.last_chunk::<8>().unwrap());
    guest.write("planted", ends.collect::<Vec<_>>());
    guest.run("cp planted /tmp").ok();
    let findings = Scanner::new(all.clone()).scan(&guest.freeze().dump());
    assert_found(&findings, all.iter().map(|(name, _)| name));
    guest.finish();
}

/// Dumps while a request is repeated, and returns the secrets that its outputs lead to.
///
/// The control: it goes on until those in [`Request::sealed`] were in a workspace during a dump.
fn dump(guest: &Guest, store: &Store, watch: &mut Watch, request: &Request) -> Secrets {
    guest.write("key", store.wrapped(&request.key));
    guest.write("input", &request.input);
    watch.unsealed.clear();
    let mut secrets = Secrets::default();
    for _ in 0..10 {
        let job = guest.spawn(&format!("tinkey-guest repeat {}", request.operation));
        for _ in 0..if soak() { 40 } else { 4 } {
            wait_for("a slice", || {
                assert!(job.try_wait().is_none(), "{request} failed");
                watch.try_dump(&guest.freeze(), |_| true)
            });
        }
        guest.write("stop", "");
        secrets = secrets + request.check(&job.wait().bytes());
        fs::remove_file(guest.share().join("stop")).unwrap();
        let findings = Scanner::new(secrets.clone()).scan(&watch.unsealed);
        if request.sealed.iter().all(|&name| findings.contains_key(name)) {
            return secrets.of_key(&request.key);
        }
    }
    panic!("no dump of {request} was taken while {:?} existed", request.sealed);
}
