// SPDX-License-Identifier: MIT OR GPL-2.0

//! A software HSM that keeps its master key in the debug registers. See `docs/module.md`.
//!
//! The files form layers, which are declared below from the bottom up. A file imports from lower
//! layers and from its own, but never in a circle.
//!
//! A duty on which safety rests is carried by a type wherever one can carry it. A *proof* is a
//! value that only one file can make, and only when some fact holds. A *guard* is a proof that
//! undoes the fact when it drops. As in the kernel's own Rust code, no type says whether the caller
//! may sleep: functions that sleep say so, and `CONFIG_DEBUG_ATOMIC_SLEEP` checks their callers.

// What the kernel and the CPU offer, in safe forms.
mod arguments;
mod audit;
mod compat;
mod cpu;
mod error;
mod features;
mod fresh;
mod guard;
mod hook;
mod pebs;
mod section;
mod shims;
mod wipe;

// The code that handles secrets, and the memory that it works in.
mod annex;
mod arena;
mod assembly;
mod budget;
#[cfg(tinkey_canary)]
#[path = "../../tests/arena/canary.rs"]
mod canary;
mod scratch;
mod standstill;

// The defences, which keep the kernel from copying or overwriting the registers.
mod breakpoints;
mod defences;
mod doitm;
mod frame;
mod idle;
mod log_guard;
mod nmi;

// The master key.
mod bearer;
mod custody;
mod power;
mod vector;

// Who may use which key, and the record of who did.
mod caller;
mod ledger;
mod revoked;

// Requests.
mod backends;
mod census;
mod first_use;
mod observe;
mod selftest;
mod session;
mod stopwatch;
mod visit;

// Moving the master key without RAM.
mod blinded;
mod transfer;
mod watch;

// The module as a whole.
mod control;
mod device;
mod requests;
mod service;

use kernel::prelude::*;

module! {
    type: Tinkey,
    name: "tinkey",
    description: "Software HSM that keeps its keys out of RAM",
    license: "Dual MIT/GPL",
}

compat::switches! {
    copker: "Offer the copker backend, which stalls every CPU and resists cold boot only",
    baseline: "Use none of SHA-NI, VAES and AVX-512, though the CPU has them",
    deep_idle: "Let AMD cores enter CC6 while unlocked, which may put the master key in RAM",
    no_healing: "Interrupt no CPU to look after its key, and so leave one that has lost it without",
}

#[pin_data]
struct Tinkey {
    #[pin]
    _device: device::Registration,
}

impl kernel::InPlaceModule for Tinkey {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _device <- device::Registration::new(
                service::Service::start(service::Parameters {
                    copker: switches::copker.is_on(),
                    baseline: switches::baseline.is_on(),
                    deep_idle: switches::deep_idle.is_on(),
                })?,
                !switches::no_healing.is_on(),
            ),
        })
    }
}
