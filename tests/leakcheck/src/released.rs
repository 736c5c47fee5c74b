//! What a step that makes coefficients or rejected nibbles public may store: the right answer, and
//! nothing else.
//!
//! Such a result has room for a whole key. The checker therefore unseals the step's inputs itself.

use crate::contract::far;
use crate::keystream::Ledger;
use crate::memory::field;
use tinkey_registers::step::{at, Operand, Routine, Step, POLYNOMIAL};
use tinkey_registers::workspace::Tile;

/// The bytes that `step` must leave in its declared result, if it is such a step.
pub(crate) fn answer(step: &Step, workspace: &[u8], ledger: &Ledger) -> Option<Vec<u8>> {
    let unseal = |operand: Operand, tiles: usize| -> Vec<u8> {
        let starts = (far(step, operand)..).step_by(size_of::<Tile>()).take(tiles);
        starts.flat_map(|start| ledger.unseal(field(workspace, start))).flatten().collect()
    };
    match Routine::of(step)?.0 {
        Routine::Release => {
            let at::Release { count, a, witness, .. } = at::Release::AT;
            let [a, witness] = [a, witness].map(|list| unseal(list, step.get(count) * POLYNOMIAL));
            let pairs = a.as_chunks::<4>().0.iter().zip(witness.as_chunks().0);
            Some(pairs.flat_map(|(a, witness)| if a == witness { *a } else { [0; 4] }).collect())
        }
        Routine::Screen => {
            let at::Screen { eta, tiles, stream, .. } = at::Screen::AT;
            // Algorithm 15 of FIPS 204.
            let rejected = |nibble| u8::from(nibble >= if step.get(eta) == 2 { 15 } else { 9 });
            let both = |byte: &u8| rejected(byte >> 4) << 4 | rejected(byte & 15);
            Some(unseal(stream, step.get(tiles)).iter().map(both).collect())
        }
        _ => None,
    }
}
