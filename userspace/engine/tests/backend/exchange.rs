//! No flipped bit lets a CPU enclose its master key under anything but the holder's secret.

use crate::bench::{routine, step_by_step, Raw, TILE};
use crate::keys::{vault, MASTER_KEY};
use tinkey_core::slot::Slot;
use tinkey_core::Error;
use tinkey_engine::Native;
use tinkey_oracle::slot::Holder;
use tinkey_oracle::FixedHost;
use tinkey_registers::step::{at, Routine, Step};
use tinkey_registers::{Registers, Slice, Workspace};

/// Encloses the master key, and calls `before` with the number of each step and the step.
fn enclose(holder: &Holder, mut before: impl FnMut(&mut Raw, usize, Step)) -> Result<Slot, Error> {
    let (native, mut number) = (Native::new(&MASTER_KEY, vault()).unwrap(), 0);
    let run = |slice: &Slice<'_>| {
        step_by_step(slice, |raw, offset| {
            let step = Step(*raw.entry(offset));
            before(raw, number, step);
            number += 1;
            native.run(slice);
        });
    };
    let mut host = FixedHost { vault: vault(), fresh: 5, count: 0, run };
    Registers::new(&mut host, &mut Workspace::new()).enclose(&holder.point())
}

#[test]
fn a_flip_in_any_input_of_any_step_gives_the_right_slot_or_none() {
    let (holder, mut inputs) = (Holder::generate(), Vec::new());
    let right = enclose(&holder, |_, number, step| {
        inputs
            .extend(tinkey_leakcheck::sealed_inputs(&step).into_iter().map(|span| (number, span)));
    });
    assert_eq!(holder.open(&right.unwrap()), MASTER_KEY);

    let (mut random, mut refused) = (fastrand::Rng::with_seed(18), 0);
    for (when, span) in &inputs {
        // The low bits of a counter lead to the keystream of another tile.
        for (byte, bit) in [(span.start, random.u8(2..8)), (random.usize(span.clone()), 0)] {
            let flip =
                |raw: &mut Raw, number, _| raw.bytes()[byte] ^= u8::from(number == *when) << bit;
            match enclose(&holder, flip) {
                Ok(slot) => assert_eq!(Ok(slot), right, "byte {byte} before step {when}"),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > inputs.len());
}

/// The control. If the key and its witness both become the sealed number 1, they agree on no secret.
#[test]
fn with_both_copies_replaced_ram_gets_the_master_key() {
    let (holder, mut one) = (Holder::generate(), Vec::new());
    let mut loaded = None;
    let slot = enclose(&holder, |raw, _, step| {
        if let Some(place) = loaded.take().filter(|_| one.is_empty()) {
            one = raw.bytes()[place..][..TILE].to_vec();
        }
        match routine(&step) {
            Routine::Load => {
                let known = raw.bytes()[step.get(at::Load::AT.bytes)..][..32].to_vec();
                loaded =
                    (known[1..] == [0; 31] && known[0] == 1).then(|| step.get(at::Load::AT.out));
            }
            Routine::Enclose => {
                for operand in [at::Enclose::AT.key, at::Enclose::AT.witness] {
                    raw.bytes()[step.get(operand)..][..TILE].copy_from_slice(&one);
                }
            }
            _ => {}
        }
    });
    assert_eq!(slot.unwrap().ciphertext[1..], MASTER_KEY[1..]);
}
