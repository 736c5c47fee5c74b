//! Passphrases, recovery codes and PINs, from a file or the terminal.

use crate::files;
use anyhow::{anyhow, bail, ensure, Context, Result};
use rustix::termios::{tcgetattr, tcsetattr, LocalModes, OptionalActions, SpecialCodeIndex};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use tinkey::{Error, Zeroizing};

pub type Passphrase = Zeroizing<Vec<u8>>;

/// The most that a terminal takes in one line.
const MAX_LEN: usize = 4096;
const STRAY_BLANKS: &str = "has several lines, or blanks at an end, and those count as part of it";

/// Where a passphrase comes from: the file, if there is one, or else the terminal.
pub struct Source<'a> {
    pub file: Option<&'a Path>,
    /// The option that names the file.
    pub option: &'static str,
}

impl Source<'_> {
    pub fn read(&self, prompt: &str) -> Result<Passphrase> {
        self.read_as("passphrase", prompt)
    }

    /// Reads another secret in the same way. Messages call it `what`.
    pub fn read_as(&self, what: &str, prompt: &str) -> Result<Passphrase> {
        match self.file {
            Some(path) => from_file(path),
            None => from_terminal(&mut self.terminal(what)?, prompt),
        }
    }

    /// At the terminal, asks twice.
    pub fn read_new(&self) -> Result<Passphrase> {
        self.read_new_as("passphrase")
    }

    pub fn read_new_as(&self, what: &str) -> Result<Passphrase> {
        let passphrase = self.read_as(what, &format!("New {what}: "))?;
        ensure!(!passphrase.is_empty(), "the {what} is empty");
        if self.file.is_none()
            && self.read_as(what, &format!("Repeat the new {what}: "))? != passphrase
        {
            bail!("the two {what}s differ: nothing was changed");
        }
        if has_stray_blanks(&passphrase) {
            files::note(format_args!("warning: the new {what} {STRAY_BLANKS}"));
        }
        Ok(passphrase)
    }

    pub fn warn_of_page_cache(&self) {
        if self.file.is_some() {
            files::note(format_args!(
                "warning: the file of {} stays in the page cache, where a reader of RAM finds it",
                self.option
            ));
        }
    }

    fn terminal(&self, what: &str) -> Result<File> {
        match File::options().read(true).write(true).open("/dev/tty") {
            Ok(terminal) => Ok(terminal),
            // Early in boot, the console is no process's controlling terminal.
            Err(_) if io::stdin().is_terminal() => {
                Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
            }
            Err(_) => bail!("there is no terminal to ask for the {what}: use {}", self.option),
        }
    }
}

/// Explains a wrong passphrase, if its shape suggests a slip in saving it.
#[expect(clippy::wildcard_enum_match_arm, reason = "any other error is passed on unchanged")]
pub fn explain(error: Error, passphrase: &[u8]) -> anyhow::Error {
    match error {
        Error::WrongPassphrase if has_stray_blanks(passphrase) => {
            anyhow!("{error}: it {STRAY_BLANKS}")
        }
        _ => error.into(),
    }
}

fn has_stray_blanks(passphrase: &[u8]) -> bool {
    passphrase.trim_ascii() != passphrase || passphrase.contains(&b'\n')
}

fn from_file(path: &Path) -> Result<Passphrase> {
    let bytes = files::read(path, MAX_LEN)?;
    let passphrase = tinkey::passphrase_in_file(&bytes).with_context(|| files::name(path))?;
    Ok(Zeroizing::new(passphrase.into()))
}

fn from_terminal(terminal: &mut File, prompt: &str) -> Result<Passphrase> {
    let normal = tcgetattr(&*terminal).context("cannot set up the terminal")?;
    let mut hidden = normal.clone();
    // The kernel wipes its own copy of a line only if that is read in canonical mode without echo.
    hidden.local_modes.insert(LocalModes::ICANON);
    hidden.local_modes.remove(LocalModes::ECHO | LocalModes::ECHONL | LocalModes::ISIG);
    // Ctrl-C ends the line instead of the process, which can then wipe it and bring echo back.
    hidden.special_codes[SpecialCodeIndex::VEOL] = normal.special_codes[SpecialCodeIndex::VINTR];
    tcsetattr(&*terminal, OptionalActions::Flush, &hidden).context("cannot switch off echo")?;

    let mut line = Zeroizing::new(vec![0; MAX_LEN]);
    let length = terminal.write_all(prompt.as_bytes()).and_then(|()| terminal.read(&mut line));
    let _ = terminal.write_all(b"\n");
    tcsetattr(&*terminal, OptionalActions::Now, &normal).context("cannot switch echo back on")?;

    line.truncate(length.context("cannot read the passphrase")?);
    ensure!(line.len() < MAX_LEN, "the passphrase is too long for the terminal");
    ensure!(line.pop() == Some(b'\n'), "cancelled");
    Ok(line)
}
