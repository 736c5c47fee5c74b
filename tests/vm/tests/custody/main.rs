//! Custody of the master key: each defence in the guest, beside a control that shows its hazard.
//!
//! The module is the one that ships. The hazards come from `tests/vm/hazards`.

mod breakpoints;
mod clearing;
mod hotplug;
mod idle;
mod kprobes;
mod loading;
mod log;
mod neighbours;
mod nmi;
mod requests;
mod rig;
mod selftest;
