//! Imports go one way: in no crate of the product do files import each other in a circle. A reader
//! can then start from the files that import nothing, and never needs one that is still to come.

mod graph;
mod source;

use std::fs;
use std::path::{Path, PathBuf};

/// The root file of every crate in the directories of the product. The kernel module has no `src`.
fn roots(top: &Path) -> Vec<PathBuf> {
    let parts = ["ffi", "rust", "userspace"].map(|part| fs::read_dir(top.join(part)).unwrap());
    let dirs = parts.into_iter().flatten().map(|entry| entry.unwrap().path());
    let roots = dirs.flat_map(|dir| ["src/lib.rs", "src/main.rs", "lib.rs"].map(|r| dir.join(r)));
    roots.filter(|root| root.exists()).collect()
}

/// Each circle of a crate, as the imports that make it up. Files are named from `top`.
fn circles(top: &Path, root: &Path) -> Vec<Vec<String>> {
    let modules = source::read(root);
    let graph = graph::imports(&modules);
    let name = |file: &Path| file.strip_prefix(top).unwrap().display().to_string();
    let describe = |circle: Vec<&Path>| {
        let pairs = circle.iter().flat_map(|from| circle.iter().map(move |to| (from, to)));
        let imports = pairs.filter(|&(from, to)| graph[from].contains(to));
        imports.map(|(from, to)| format!("{} -> {}", name(from), name(to))).collect()
    };
    graph::circles(&graph).into_iter().map(describe).collect()
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap();
    let roots = roots(top);
    for known in ["ffi/abi/src/lib.rs", "rust/module/lib.rs", "userspace/cli/src/main.rs"] {
        assert!(roots.contains(&top.join(known)), "{known} was not found");
    }
    let found: Vec<_> = roots.iter().flat_map(|root| circles(top, root)).collect();
    assert!(found.is_empty(), "these imports go round in circles: {found:#?}");
}

/// The circles of a crate in which `a.rs` imports `b/c.rs`, and that file holds `text`.
fn circles_if_c_holds(text: &str) -> Vec<Vec<String>> {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("b")).unwrap();
    for (file, text) in [
        ("lib.rs", "mod a; mod b; mod d; pub use a::{A, A as Alias}; pub use b::C;"),
        ("a.rs", "use crate::C; pub struct A(C); pub fn f() {} declare!(Made);"),
        ("b/mod.rs", "mod c; pub use c::C; pub(crate) use crate::a::*;"),
        ("b/c.rs", &format!("pub struct C; {text}")),
        ("d.rs", "pub struct D; pub fn f() { crate::a::f() }"),
    ] {
        fs::write(dir.path().join(file), text).unwrap();
    }
    circles(dir.path(), &dir.path().join("lib.rs"))
}

#[test]
fn a_seeded_circle_is_caught_however_it_is_written() {
    for text in [
        "use crate::a::A;",
        "use crate::{Alias as Other};",
        "use super::super::a::{self}; fn g() { a::f() }",
        "use crate::a::*; fn g() { f() }",
        "use super::A;",
        "pub use crate::A;",
        "fn g(_: &crate::a::Made) {}",
        "fn g() { use crate::{a::f}; }",
        "fn g() { assert!(matches!(h(), 0..crate::A::MAX)) }",
        "macro_rules! m { () => { $crate::a::f() } }",
        "mod inner { use crate::A; }",
    ] {
        assert_eq!(circles_if_c_holds(text), [["a.rs -> b/c.rs", "b/c.rs -> a.rs"]], "{text}");
    }
    let longer = ["a.rs -> b/c.rs", "b/c.rs -> d.rs", "d.rs -> a.rs"];
    assert_eq!(circles_if_c_holds("use crate::d::D;"), [longer]);
}

#[test]
fn what_is_no_import_makes_no_circle() {
    for text in [
        "",
        "/// See [`crate::a::A`].\nfn g() { let a = \"crate::a::f\"; }",
        "use crate::a::*; fn g(c: C) { c.f() }",
        "use other::a::A;",
    ] {
        assert!(circles_if_c_holds(text).is_empty(), "{text}");
    }
}
