//! ML-DSA and ML-KEM. The quick test boots once, and so does the one with all the rest.

mod cli;
mod dumps;

use crate::unlocked;
use dumps::Search;
use tinkey_core::lattice::Lattice;
use tinkey_vm::{Guest, Options};

const QUICK: [Lattice; 2] = [Lattice::MlDsa65, Lattice::MlKem768];

/// Without healing, every slice is one of a request.
fn options() -> Options {
    Guest::options().smp(1).append("tinkey.no_healing")
}

#[test]
fn each_type_agrees_with_rustcrypto_and_both_schemes_leave_nothing_in_ram() {
    let (guest, store) = unlocked(options());
    let mut search = Search::new(&guest, &store);
    QUICK.into_iter().for_each(|lattice| search.during_use(lattice, &[false]));
    search.finish();
    Lattice::ALL.into_iter().for_each(|lattice| drop(cli::generate(&guest, &store, lattice)));
    guest.finish();
}

#[test]
#[ignore = "too slow for `make test`; `make test-slow` runs it"]
fn each_type_leaves_nothing_in_ram_and_is_imported_ruled_and_rekeyed() {
    let with_copker = options().qemu(&["-cpu", "max,-vaes,-hypervisor"]).append("tinkey.copker");
    let (guest, store) = unlocked(with_copker);
    let mut search = Search::new(&guest, &store);
    for lattice in Lattice::ALL {
        search.during_import(lattice);
        search.during_generation(lattice);
        search.during_use(lattice, &[true, false]);
    }
    search.finish();

    let keys = Lattice::ALL.map(|lattice| cli::import(&guest, &store, lattice));
    keys.iter().for_each(|key| cli::copker_refuses(&guest, &store, key));
    cli::more_callers_than_the_budget_holds_all_finish(&guest, &store, &keys[2]);
    cli::policies_hold_and_outlast_a_rekey(&guest, &store, &keys);
    guest.finish();
}
