//! Looks for any 8 consecutive bytes of a secret, in either byte order, at any offset. It also looks
//! for the runs of secret polynomials.

use crate::runs::Runs;
use crate::Secrets;
use std::collections::{BTreeMap, HashMap};

pub(crate) const PIECE: usize = 8;
pub(crate) const PAGE: usize = 4096;
const FILTER_BITS: u32 = 22;

/// For the name of each secret that was found, the offsets of its pieces.
pub type Findings = BTreeMap<String, Vec<usize>>;

/// The assertion of a control: each of `names` was found.
#[track_caller]
pub fn assert_found<'a>(findings: &Findings, names: impl IntoIterator<Item = &'a str>) {
    let missed: Vec<_> = names.into_iter().filter(|&name| !findings.contains_key(name)).collect();
    assert!(missed.is_empty(), "the control missed {missed:?}, and found {:?}", findings.keys());
}

/// The pieces of some secrets.
pub struct Scanner {
    /// The name of each secret.
    names: Vec<String>,
    /// For each piece, the indices of the secrets that have it.
    pieces: HashMap<u64, Vec<usize>>,
    /// One bit for each hash of a piece. It fits the cache, and rules out nearly every offset.
    filter: Box<[u8; 1 << (FILTER_BITS - 3)]>,
    runs: Runs,
}

impl Scanner {
    /// Cuts the secrets into pieces.
    pub fn new(secrets: Secrets) -> Self {
        let mut pieces = HashMap::<_, Vec<_>>::new();
        let mut filter = Box::new([0; 1 << (FILTER_BITS - 3)]);
        for (index, (name, bytes)) in secrets.iter().enumerate() {
            assert!(bytes.len() >= PIECE, "{name} is too short to look for");
            for piece in words(bytes).flat_map(|word| [word, word.swap_bytes()]) {
                assert!(piece != 0, "{name} has a piece that is everywhere");
                pieces.entry(piece).or_default().push(index);
                filter[hash(piece) / 8] |= 1 << (hash(piece) % 8);
            }
        }
        let mut names: Vec<String> = secrets.iter().map(|(name, _)| name.into()).collect();
        let runs = Runs::new(secrets.runs.into_iter().flat_map(|(name, runs)| {
            names.push(name);
            std::iter::repeat(names.len() - 1).zip(runs)
        }));
        Self { names, pieces, filter, runs }
    }

    /// Every piece and every run in `memory`.
    pub fn scan(&self, memory: &[u8]) -> Findings {
        let mut findings = Findings::new();
        for start in (0..memory.len()).step_by(PAGE) {
            let page = &memory[start..memory.len().min(start + PAGE + PIECE - 1)];
            if page == [0; PAGE + PIECE - 1] {
                continue;
            }
            let mut found = |index: usize, offset| {
                findings.entry(self.names[index].clone()).or_default().push(start + offset);
            };
            self.runs.scan(page, &mut found);
            for (offset, word) in words(page).enumerate() {
                if self.filter[hash(word) / 8] >> (hash(word) % 8) & 1 == 0 {
                    continue;
                }
                for &index in self.pieces.get(&word).into_iter().flatten() {
                    found(index, offset);
                }
            }
        }
        findings
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> + '_ {
    bytes.array_windows().map(|&piece| u64::from_le_bytes(piece))
}

fn hash(word: u64) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - FILTER_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_piece_in_both_orders_across_pages_and_at_the_ends() {
        let mut random = fastrand::Rng::with_seed(1);
        let secret: [u8; 32] = std::array::from_fn(|_| random.u8(1..));
        let scanner = Scanner::new(Secrets::of("secret", &secret));
        for piece in secret.windows(PIECE) {
            for piece in [piece.to_vec(), piece.iter().rev().copied().collect()] {
                for offset in (PAGE - PIECE..=PAGE).chain([0, 3 * PAGE - PIECE]) {
                    let mut memory = vec![0; 3 * PAGE];
                    memory[offset..][..PIECE].copy_from_slice(&piece);
                    assert_eq!(scanner.scan(&memory), [("secret".into(), vec![offset])].into());
                    memory[offset + random.usize(..PIECE)] ^= 1;
                    assert!(scanner.scan(&memory).is_empty());
                }
            }
        }
    }
}
