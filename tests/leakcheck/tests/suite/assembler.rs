//! Runs GNU as.

use std::process::Command;

/// The object file that `text` assembles to.
pub fn assemble(text: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let [source, object] = ["code.s", "code.o"].map(|name| folder.path().join(name));
    std::fs::write(&source, format!("{text}\n")).unwrap();
    assert!(Command::new("as").arg(&source).arg("-o").arg(&object).status().unwrap().success());
    std::fs::read(object).unwrap()
}
