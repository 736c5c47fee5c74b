//! A software TPM for a sandbox.

use crate::sandbox::Sandbox;
use std::fs;
use std::net::TcpListener;
use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

/// Runs until it is dropped. The script `tpm.env` points tinkey and tpm2-tools at it.
pub struct Swtpm(Child);

impl Swtpm {
    pub fn start(sandbox: &Sandbox) -> Self {
        // It needs two ports in a row. If either is taken, it ends without writing the file `pid`.
        for _ in 0..10 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let script = format!(
                "exec setpriv --pdeathsig KILL swtpm socket --tpm2 --tpmstate dir=. --pid file=pid \
                 --flags not-need-init,startup-clear --server type=tcp,bindaddr=127.0.0.1,port={port} \
                 --ctrl type=tcp,bindaddr=127.0.0.1,port=$(({port} + 1))"
            );
            let mut swtpm = Self(sandbox.command(&script).spawn().unwrap());
            while swtpm.0.try_wait().unwrap().is_none() {
                if sandbox.path("pid").exists() {
                    let tcti = format!("swtpm:host=127.0.0.1,port={port}");
                    let exports = format!("export TINKEY_TCTI={tcti} TPM2TOOLS_TCTI={tcti}");
                    fs::write(sandbox.path("tpm.env"), exports).unwrap();
                    return swtpm;
                }
                sleep(Duration::from_millis(2));
            }
        }
        panic!("swtpm does not start: `scripts/setup --tests` installs it");
    }
}

impl Drop for Swtpm {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
