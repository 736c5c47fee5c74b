//! A software TPM for a guest.

use crate::{wait_for, Options};
use std::fs;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// A TPM 2.0, which keeps its keys from one boot to the next. It must outlive its guest.
///
/// The guest has it as `/dev/tpmrm0`. There, `tpm2 pcrextend` and `tpm2 clear` change it.
pub struct Tpm {
    state: TempDir,
    process: Option<Child>,
}

impl Default for Tpm {
    fn default() -> Self {
        Self { state: TempDir::new().unwrap(), process: None }
    }
}

impl Tpm {
    /// Starts swtpm for one boot, and adds it to that boot's options. It ends with this thread.
    pub fn attach(&mut self, options: Options) -> Options {
        self.stop();
        let (socket, pid_file) = (self.state.path().join("socket"), self.state.path().join("pid"));
        let _ = fs::remove_file(&pid_file);
        let swtpm = Command::new("setpriv")
            .args(["--pdeathsig", "KILL", "swtpm", "socket", "--tpm2", "--tpmstate", "dir=."])
            .args(["--ctrl", "type=unixio,path=socket", "--pid", "file=pid"])
            .current_dir(&self.state)
            .stdin(Stdio::null())
            .spawn();
        let swtpm = self.process.insert(swtpm.unwrap());
        wait_for("swtpm to start", || {
            assert!(swtpm.try_wait().unwrap().is_none(), "`scripts/setup --tests` installs swtpm");
            pid_file.exists().then_some(())
        });
        options.qemu(&["-chardev", &format!("socket,id=swtpm,path={}", socket.display())]).qemu(&[
            "-tpmdev",
            "emulator,id=tpm,chardev=swtpm",
            "-device",
            "tpm-tis,tpmdev=tpm",
        ])
    }

    fn stop(&mut self) {
        if let Some(mut swtpm) = self.process.take() {
            let _ = swtpm.kill();
            let _ = swtpm.wait();
        }
    }
}

impl Drop for Tpm {
    fn drop(&mut self) {
        self.stop();
    }
}
