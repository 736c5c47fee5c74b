//! Debian's clients by the recipes in the manual: against the module, or on the `host`.

mod crashes;
mod host;
mod java;
mod machine;
mod recipes;
mod ssh;
mod tools;
mod unpacked;
mod web;
