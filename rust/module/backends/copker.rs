// SPDX-License-Identifier: MIT OR GPL-2.0

//! The copker backend, after the paper of that name.
//!
//! It loads an arena into one core's L1 cache, and stops everything that could evict it from there.

use super::shelter::{Available, Outcome, Shelter};
use crate::arena::Block;
use crate::cpu::Cpu;
use crate::custody::Tenure;
use crate::{shims, standstill};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Mutex};
use tinkey_abi::obstacle;
use tinkey_arena::Job;
use tinkey_core::Error as Failure;

/// One arena for each set of cores that share a cache, beside that set's number.
pub(crate) struct Copker(KVec<(u32, Pin<KBox<Mutex<Block>>>)>);

impl Copker {
    pub(super) fn new(enabled: bool) -> Result<Available<Self>> {
        // A hypervisor ignores no-fill mode, although its guest reads back the bit that it set.
        if shims::tinkey_has_hypervisor() {
            return Ok(Err(obstacle::HYPERVISOR));
        }
        if !enabled {
            return Ok(Err(obstacle::NOT_ENABLED));
        }
        let mut sets = KVec::new();
        for set in Cpu::all().map(Cpu::cache_set) {
            if sets.iter().all(|(known, _)| *known != set) {
                let block = Block::new()?;
                if !block.is_write_back() {
                    return Ok(Err(obstacle::NOT_WRITE_BACK));
                }
                sets.push((set, KBox::pin_init(new_mutex!(block), GFP_KERNEL)?), GFP_KERNEL)?;
            }
        }
        Ok(Ok(Self(sets)))
    }

    /// Copker cannot run while any core has two threads online (SMT). That can change at any time,
    /// so it is asked about for each request.
    pub(super) fn if_usable(&self) -> Available<&Self> {
        (!shims::tinkey_smt_active()).then_some(self).ok_or(obstacle::SMT)
    }
}

impl Shelter for Copker {
    const EXHAUSTED: Failure = Failure::NmiStorm;

    /// The whole machine stands still during an attempt.
    fn attempt(&self, cpu: Cpu, tenure: &Tenure, job: &Job<'_>, output: &mut [u8]) -> Outcome {
        // A set that was plugged in after the module was loaded borrows the first one's arena.
        let own = self.0.iter().find(|(set, _)| *set == cpu.cache_set());
        let Some((_, block)) = own.or(self.0.first()) else { return Err(Failure::Fault) };
        let (mut block, mut attempt) = (block.lock(), Ok(None));
        let block = &mut *block;
        standstill::alone_on(cpu, &mut |alone| {
            attempt = tenure.with_key(|custody, section| {
                block.run_in_cache(job, custody, output, section, alone)
            });
        });
        attempt
    }
}
