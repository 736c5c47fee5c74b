//! Looks for the coefficients of secret polynomials, whichever representatives modulo q they have.
//!
//! Eight bytes of a polynomial may hold just a few bits, and would be found everywhere. So the search is
//! for *runs*: coefficients side by side, as signed words of 32 or of 16 bits, and enough of them that
//! chance cannot give them.

use std::collections::{BTreeSet, HashMap};
use tinkey_oracle::lattice::{Polynomial, Ring};

/// The fewest coefficients in a run, which fill an XMM register. A run is looked up by its first so many.
const SHORTEST: usize = 4;
/// The most, which fill a tile or a ZMM register.
const LONGEST: usize = 16;
const FILTER_BITS: u32 = 20;

/// Consecutive coefficients, each from 0 to q - 1.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Run {
    q: i32,
    residues: Vec<i32>,
}

impl Run {
    /// Cuts a vector into the shortest runs that have 64 bits of its range, or else into the longest.
    pub(crate) fn all_of(ring: Ring, vector: &[Polynomial]) -> Vec<Self> {
        let centred: Vec<_> = vector.iter().flat_map(|a| ring.centred(a)).collect();
        let bits = (2 * centred.iter().map(|a| a.abs()).max().unwrap()).ilog2() as usize;
        let len = 64_usize.div_ceil(bits).next_power_of_two().clamp(SHORTEST, LONGEST);
        let run = |run: &[i32]| Self {
            q: ring.q,
            residues: run.iter().map(|a| a.rem_euclid(ring.q)).collect(),
        };
        centred.chunks(len).map(run).collect()
    }

    /// RAM has many tables of the smallest numbers, and zeros would slow the search down.
    pub(crate) fn is_rare(&self) -> bool {
        BTreeSet::from_iter(&self.residues).len() >= 4 && self.residues[..SHORTEST] != [0; SHORTEST]
    }

    /// Ways in which memory may hold it: centred and unreduced, in each width that has the room.
    pub(crate) fn forms(&self) -> Vec<Vec<u8>> {
        let mut forms = Vec::new();
        for multiple in [0, -3 * self.q] {
            let words = self.residues.iter().map(|&a| multiple + a - a / (self.q / 2 + 1) * self.q);
            forms.push(words.clone().flat_map(i32::to_le_bytes).collect());
            let short = words.map(|word| i16::try_from(word).map(i16::to_le_bytes));
            forms.extend(short.collect::<Result<Vec<_>, _>>().map(Vec::into_flattened));
        }
        forms
    }
}

/// Some runs, each with the index of its secret.
pub(crate) struct Runs {
    moduli: BTreeSet<i32>,
    by_start: HashMap<u64, Vec<(usize, Run)>>,
    /// Whether any key of `by_start` has these top bits.
    filter: Vec<bool>,
}

impl Runs {
    pub(crate) fn new(runs: impl Iterator<Item = (usize, Run)>) -> Self {
        let (moduli, by_start) = Default::default();
        let mut all = Self { moduli, by_start, filter: vec![false; 1 << FILTER_BITS] };
        for (index, run) in runs {
            let start = hash(&run.residues[..SHORTEST]);
            all.moduli.insert(run.q);
            all.filter[(start >> (64 - FILTER_BITS)) as usize] = true;
            all.by_start.entry(start).or_default().push((index, run));
        }
        all
    }

    /// Calls `found` with the index and the offset of each run in `page` whose words are aligned.
    pub(crate) fn scan(&self, page: &[u8], mut found: impl FnMut(usize, usize)) {
        for &q in &self.moduli {
            let long = page.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word));
            let short = page.as_chunks().0.iter().map(|&word| i16::from_le_bytes(word).into());
            let residue = |word: i32| word.rem_euclid(q);
            let both: [(_, Vec<_>); 2] =
                [(4, long.map(residue).collect()), (2, short.map(residue).collect())];
            for (width, residues) in both {
                for (at, start) in residues.array_windows::<SHORTEST>().map(|a| hash(a)).enumerate()
                {
                    if !self.filter[(start >> (64 - FILTER_BITS)) as usize] {
                        continue;
                    }
                    for (index, run) in self.by_start.get(&start).into_iter().flatten() {
                        if run.q == q && residues[at..].starts_with(&run.residues) {
                            found(*index, width * at);
                        }
                    }
                }
            }
        }
    }
}

fn hash(residues: &[i32]) -> u64 {
    residues.iter().fold(0, |sum: u64, &a| (sum ^ a as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[test]
fn a_run_is_found_in_each_form_but_not_with_a_wrong_coefficient() {
    let mut random = fastrand::Rng::with_seed(1);
    for (ring, bound, len, forms) in
        [(Ring::DSA, 2, 16, 3), (Ring::DSA, 1 << 21, 4, 2), (Ring::KEM, 1664, 8, 4)]
    {
        let all = Run::all_of(ring, &[std::array::from_fn(|_| random.i32(-bound..=bound))]);
        assert_eq!((all[1].residues.len(), all[1].forms().len()), (len, forms));
        let runs = Runs::new(all.iter().cloned().enumerate());
        let scan = |form: &[u8]| {
            let mut findings = Vec::new();
            runs.scan(&[&[7; 12], form].concat(), |index, at| findings.push((index, at)));
            findings
        };
        for mut form in all[1].forms() {
            assert_eq!(scan(&form), [(1, 12)]);
            *form.last_mut().unwrap() ^= 1;
            assert_eq!(scan(&form), []);
        }
    }
}
