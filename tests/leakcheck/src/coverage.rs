//! What the traces have seen. The checker's silence means something only where it has been.

use crate::Program;
use std::collections::{BTreeMap, BTreeSet};
use tinkey_registers::step::Routine;
use tinkey_registers::Features;

/// What some traces of one [`Program`] covered.
#[derive(Clone)]
pub struct Coverage {
    /// How many instructions were emulated.
    pub instructions: u64,
    /// How many times a slice was abandoned.
    pub aborts: u64,
    pub(crate) reached: Vec<bool>,
    pub(crate) aborted: Vec<bool>,
    /// The forms of routines that ran to their end.
    pub(crate) routines: BTreeSet<(Routine, Features)>,
    /// The instructions that read the master key, and which word.
    pub(crate) key_reads: BTreeMap<usize, usize>,
    /// Likewise those that write a debug register.
    pub(crate) key_writes: BTreeMap<usize, usize>,
    pub(crate) constants_read: usize,
}

impl Coverage {
    /// Nothing yet.
    pub fn new(program: &Program) -> Self {
        Self {
            instructions: 0,
            aborts: 0,
            reached: vec![false; program.code.len()],
            aborted: vec![false; program.code.len()],
            routines: BTreeSet::new(),
            key_reads: BTreeMap::new(),
            key_writes: BTreeMap::new(),
            constants_read: 0,
        }
    }

    /// What either covered.
    pub fn merge(mut self, other: Self) -> Self {
        self.instructions += other.instructions;
        self.aborts += other.aborts;
        self.reached.iter_mut().zip(other.reached).for_each(|(ours, theirs)| *ours |= theirs);
        self.aborted.iter_mut().zip(other.aborted).for_each(|(ours, theirs)| *ours |= theirs);
        self.routines.extend(other.routines);
        self.key_reads.extend(other.key_reads);
        self.key_writes.extend(other.key_writes);
        self.constants_read = self.constants_read.max(other.constants_read);
        self
    }

    /// The forms of routines that no trace ran.
    pub fn routines_not_run(&self) -> Vec<(Routine, Features)> {
        Routine::all_forms().filter(|form| !self.routines.contains(form)).collect()
    }

    /// The instructions that no trace reached.
    pub fn not_reached(&self, program: &Program) -> Vec<String> {
        let all = 0..program.code.len();
        all.filter(|&index| !self.reached[index]).map(|index| program.describe(index)).collect()
    }

    /// The instructions that an NMI handler would scrub, but at which no abort was forced.
    pub fn not_aborted(&self, program: &Program) -> Vec<String> {
        let all = program.guarded.clone();
        all.filter(|&index| !self.aborted[index]).map(|index| program.describe(index)).collect()
    }
}
