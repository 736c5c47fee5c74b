// SPDX-License-Identifier: MIT OR GPL-2.0

//! Gives a CPU a master key that is never in RAM.
//!
//! The CPU first draws a *temporary* master key into its debug registers, in a tenure of its own that
//! no request can join. With that it can compute on sealed numbers, and so open a slot. Its debug
//! registers then stay as they are, and a new pad turns them into the slot's master key.
//!
//! To *heal* a CPU is to give it the key of the others in this way. The point that the master key is
//! encrypted to never comes from outside this file, since whoever chose it would get that key.

use crate::cpu::Cpu;
use crate::custody::{Keeper, Tenure};
use crate::error::errno;
use crate::scratch::{Lease, Scratch};
use crate::visit::Visit;
use crate::{bearer, shims, vector};
use kernel::prelude::*;
use tinkey_core::slot::{Point, Slot};
use tinkey_core::{Error as Failure, MasterKey};
use tinkey_registers::{Registers, Scalar};

/// How often a CPU tries to draw a key. RDRAND may run dry for a moment, and an NMI may cut it short.
const SEED_ATTEMPTS: usize = 10;

/// A temporary master key is the debug registers themselves.
const NO_PAD: &MasterKey = &[0; 32];

/// Has `cpu` draw a temporary master key, in place of whatever it holds. Sleeps.
pub(crate) fn seed(keeper: &mut Keeper, cpu: Cpu) -> Result<Visit> {
    if !shims::tinkey_cpu_has_rdrand() {
        return Err(errno(Failure::NoRandomness));
    }
    let (mut scratch, mut failure) = (Lease::new()?, Failure::Fault);
    // Every slice needs some master key, so this one starts with the public one.
    let public = keeper.begin(vector::VAULT)?;
    for _ in 0..SEED_ATTEMPTS {
        keeper.defended_bearers()?.load_one(cpu, vector::MASTER_KEY, public.label(NO_PAD))?;
        match Registers::new(&mut Visit { tenure: public, cpu }, &mut scratch.workspace).seed() {
            Ok(identifier) => {
                let tenure = keeper.begin(identifier)?;
                keeper.bearers()?.relabel(cpu, public.generation(), tenure.label(NO_PAD));
                return Ok(Visit { tenure, cpu });
            }
            Err(error) => failure = error,
        }
        keeper.bearers()?.dismiss(public.generation());
    }
    Err(errno(failure))
}

/// A slot that one CPU has opened. It holds that CPU's new pad, which is wiped on drop.
pub(crate) struct Opened {
    by: Visit,
    scratch: Lease<'static>,
}

impl Opened {
    /// Has a CPU open `slot` with `scalar` times `point`. Nothing changes yet. Sleeps.
    pub(crate) fn new(mut by: Visit, scalar: &Scalar, point: &Point, slot: &Slot) -> Result<Self> {
        let mut scratch = Lease::new()?;
        let Scratch { workspace, output, .. } = &mut *scratch;
        let pad = output.first_chunk_mut().ok_or(EIO)?;
        Registers::new(&mut by, workspace).adopt(scalar, point, slot, pad).map_err(errno)?;
        Ok(Self { by, scratch })
    }

    /// Makes that CPU a bearer in `tenure`, and has it check its key. Sleeps.
    pub(crate) fn join(mut self, keeper: &mut Keeper, tenure: Tenure) -> Result {
        let (Visit { tenure: old, cpu }, Scratch { workspace, output, .. }) =
            (self.by, &mut *self.scratch);
        let pad = output.first_chunk().ok_or(EIO)?;
        keeper.bearers()?.relabel(cpu, old.generation(), tenure.label(pad));
        Registers::new(&mut Visit { tenure, cpu }, workspace).check_master_key().map_err(errno)
    }
}

/// A CPU that holds the key of `tenure`. This one comes first, as no other work is in its way.
pub(crate) fn any_bearer(tenure: Tenure) -> Option<Visit> {
    let here = Some(Cpu::current()).filter(|&cpu| bearer::holds(cpu, tenure.generation()));
    here.or_else(|| bearer::all(tenure.generation()).next()).map(|cpu| Visit { tenure, cpu })
}

/// The online CPUs that lack the key of `tenure`.
pub(crate) fn lacking(tenure: Tenure) -> impl Iterator<Item = Cpu> {
    Cpu::all().filter(move |&cpu| cpu.is_online() && !bearer::holds(cpu, tenure.generation()))
}

/// Heals every CPU that it can. One that fails is left with no key. Sleeps.
pub(crate) fn spread(keeper: &mut Keeper, tenure: Tenure) {
    for cpu in lacking(tenure).take_while(|_| any_bearer(tenure).is_some()) {
        let Ok(recipient) = seed(keeper, cpu) else { continue };
        let temporary = recipient.tenure.generation();
        if let (Err(_), Ok(bearers)) = (heal(keeper, recipient, tenure), keeper.bearers()) {
            bearers.dismiss(temporary);
        }
    }
}

fn heal(keeper: &mut Keeper, mut recipient: Visit, tenure: Tenure) -> Result {
    let mut scratch = Lease::new()?;
    let workspace = &mut scratch.workspace;
    let (scalar, point) = Registers::new(&mut recipient, workspace).invitation().map_err(errno)?;
    let mut donor = any_bearer(tenure).ok_or(errno(Failure::MasterKeyLost))?;
    let slot = Registers::new(&mut donor, workspace).enclose(&point).map_err(errno)?;
    drop(scratch);
    Opened::new(recipient, &scalar, &slot.point, &slot)?.join(keeper, tenure)
}

#[kunit_tests(tinkey_transfer)]
mod tests {
    use super::*;
    use crate::custody::Custodian;
    use crate::session::check_master_key;

    #[test]
    fn a_cpu_gets_the_key_back_from_another() -> Result {
        let custodian = Custodian::get().ok_or(ENODEV)?;
        let mut keeper = custodian.keeper();
        keeper.unlock(vector::MASTER_KEY, vector::VAULT, check_master_key)?;
        let tenure = custodian.tenure().ok_or(EIO)?;
        let bearers = || bearer::all(tenure.generation()).count();
        let all = bearers();
        let seeded = seed(&mut keeper, Cpu::current()).map(|visit| visit.tenure.vault());
        let fewer = bearers();
        spread(&mut keeper, tenure);
        let healed = bearers();
        keeper.lock();
        drop(keeper);
        assert!(seeded? != vector::VAULT);
        // The only CPU has nobody to ask.
        assert_eq!((fewer, healed), (all - 1, if all > 1 { all } else { 0 }));
        Ok(())
    }
}
