//! Debian's PKCS#11 clients against the module, by the recipes in the manual.

mod machine;
mod tools;
mod web;
