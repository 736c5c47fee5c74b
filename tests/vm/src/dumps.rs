//! A series of dumps, kept until all the secrets to look for are known.

use crate::scan::{PAGE, PIECE};
use crate::{Findings, Frozen, Scanner, Secrets};

/// Dumps of one guest. Of each, only the pages that differ from the one before are kept.
#[derive(Default)]
pub struct Dumps {
    latest: Vec<u8>,
    /// The address of a page, and its bytes with the start of the next, for pieces that straddle.
    pages: Vec<(usize, Vec<u8>)>,
    count: usize,
}

impl Dumps {
    /// Dumps all of RAM.
    pub fn take(&mut self, frozen: &Frozen<'_>) {
        self.add(frozen.dump());
    }

    /// Adds a copy of all RAM.
    pub fn add(&mut self, dump: Vec<u8>) {
        self.latest.resize(dump.len(), 0);
        for start in (0..dump.len()).step_by(PAGE) {
            let page = start..dump.len().min(start + PAGE + PIECE - 1);
            if dump[page.clone()] != self.latest[page.clone()] {
                self.pages.push((start, dump[page].into()));
            }
        }
        self.latest = dump;
        self.count += 1;
    }

    /// The one that was taken last.
    pub fn latest(&self) -> &[u8] {
        &self.latest
    }

    /// How many were taken.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The physical addresses at which any of the dumps has a piece of a secret.
    pub fn find(&self, secrets: Secrets) -> Findings {
        let (scanner, mut findings) = (Scanner::new(secrets), Findings::new());
        for (start, page) in &self.pages {
            for (name, offsets) in scanner.scan(page) {
                findings.entry(name).or_default().extend(offsets.iter().map(|at| start + at));
            }
        }
        for addresses in findings.values_mut() {
            addresses.sort();
            addresses.dedup();
        }
        findings
    }
}

#[test]
fn a_piece_across_pages_is_found_though_later_dumps_lack_it() {
    let (mut dumps, mut memory) = (Dumps::default(), vec![0; 3 * PAGE]);
    memory[PAGE - 3..PAGE].copy_from_slice(b"a s");
    dumps.add(memory.clone());
    memory[PAGE..PAGE + 5].copy_from_slice(b"ecret");
    dumps.add(memory);
    dumps.add(vec![0; 3 * PAGE]);
    assert_eq!(dumps.find(Secrets::of("it", b"a secret")), [("it".into(), vec![PAGE - 3])].into());
}
