//! The object that the module links, built by the same script and loaded into this process.

use iced_x86::{Decoder, DecoderOptions, Instruction};
use std::ops::Range;
use std::process::Command;
use std::sync::LazyLock;

pub struct Object {
    pub constants: Range<u64>,
    pub code: Vec<Instruction>,
    /// `tinkey_arena_run`.
    pub run: Range<u64>,
    pub abandon: u64,
}

pub static OBJECT: LazyLock<Object> = LazyLock::new(|| {
    let here = env!("CARGO_MANIFEST_DIR");
    let built = Command::new(format!("{here}/../../scripts/arena")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let path = format!("{}/arena-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let mut link = Command::new("ld");
    link.args(["--oformat=binary", "-T", &format!("{here}/object.ld"), "-o", &path]);
    assert!(link.arg(String::from_utf8(built.stdout).unwrap().trim()).status().unwrap().success());
    let image = std::fs::read(&path).unwrap();
    std::fs::remove_file(path).unwrap();

    let [base, text, run, abandon] =
        [0, 1, 2, 3].map(|i| u64::from_le_bytes(image.as_chunks().0[i]));
    // Not executable, so nothing can leave the rewritten code unnoticed.
    let copy =
        map(base, image.len(), libc::PROT_READ | libc::PROT_WRITE, libc::MAP_FIXED_NOREPLACE);
    copy.copy_from_slice(&image);
    let code = Decoder::with_ip(64, &image[(text - base) as usize..], text, DecoderOptions::NONE);
    let code: Vec<_> = code.into_iter().collect();
    let end = code.iter().find(|i| i.ip() > abandon && i.is_jmp_near()).unwrap().next_ip();
    Object { constants: base..text, code, run: run..end, abandon }
});

/// Maps fresh zeros, which are never unmapped.
pub fn map(address: u64, len: usize, protection: i32, flags: i32) -> &'static mut [u8] {
    assert_eq!(flags & libc::MAP_FIXED, 0, "that flag could replace memory that is in use");
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: Without `MAP_FIXED` it replaces no mapping, and the result is checked.
    unsafe {
        let start = libc::mmap(address as _, len, protection, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        std::slice::from_raw_parts_mut(start.cast(), len)
    }
}
