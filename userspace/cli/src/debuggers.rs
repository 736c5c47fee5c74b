//! Names the processes whose hardware breakpoints keep the device from unlocking.

use std::fs;
use std::os::unix::fs::MetadataExt;
use tinkey::Device;

/// One line for each, or one that says where else to look.
pub fn list() -> String {
    let threads = Device::open().and_then(|device| device.breakpoint_users()).unwrap_or_default();
    let lines: Vec<_> = threads.into_iter().filter_map(describe).collect();
    if lines.is_empty() {
        return "  no running process made it: `ls -l /proc/*/fd` shows who has a perf_event open"
            .into();
    }
    lines.join("\n")
}

/// A process chooses its own name, so that is quoted.
fn describe(thread: u32) -> Option<String> {
    let name = fs::read(format!("/proc/{thread}/comm")).ok()?;
    let name = String::from_utf8_lossy(name.trim_ascii_end());
    let user = fs::metadata(format!("/proc/{thread}")).ok()?.uid();
    Some(format!(
        "  process {thread} ({name:?}, user {user}) has one: `kill -KILL {thread}` ends it"
    ))
}
