//! Debian's PKCS#11 clients by the recipes in the manual: against the module, or on the `host`.

mod crashes;
mod host;
mod java;
mod machine;
mod recipes;
mod tools;
mod web;
