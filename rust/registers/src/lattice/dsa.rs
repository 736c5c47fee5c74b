//! Signs with ML-DSA, as algorithm 7 of FIPS 204 does, and verifies the signature while it is sealed.

use super::dsa_key::{self, SIGNING_SEED, TOP_BITS};
use super::fields;
use super::lists::{for_lattice, Lists, LIFTED_LEN};
use super::matrix::{Kept, Order};
use super::shake::{blocks_of, hash, pad, Function, Streams, HASH_TILES};
use crate::keccak::{Sponge, SHAKE};
use crate::layout::{Layout, Needs};
use crate::parity::Watched;
use crate::place::{Far, Sealed};
use crate::step::{
    shape_of, typed, Formula, Packing, COEFFICIENTS, MAX_STREAM_TILES, POLYNOMIAL, RATE, STREAMS,
};
use crate::strings::{copy_start, room};
use crate::workspace::{TILE_BITS, TILE_BYTES};
use crate::wrap::LATTICE_PUBLIC_BYTES;
use tinkey_core::key::WrappedKey;
use tinkey_core::lattice::{Dsa, Lattice, MU_LEN, RHO_LEN};
use tinkey_core::Error;

/// An attempt succeeds with a chance of about a fifth, so this many fail with one below 2^-256.
const MAX_ATTEMPTS: usize = 1000;
/// The tiles of the longest message that a commitment is the hash of, with its padding.
const MAX_COMMITTED_TILES: usize = (blocks_of(MU_LEN + 1024) * RATE).div_ceil(TILE_BYTES);
/// The challenge that multiplies t₁ is scaled by the bits that t₁ lacks.
const DROPPED: i16 = 1 << 13;

pub(crate) fn layout(lattice: Lattice) -> &'static Layout {
    const fn make(lattice: Lattice) -> Layout {
        let (rows, _) = shape_of(lattice);
        Layout::new(Needs {
            numbers: 12,
            number_tiles: HASH_TILES,
            key_tiles: 1,
            table_tiles: STREAMS * MAX_STREAM_TILES,
            scratch_tiles: MAX_COMMITTED_TILES,
            public_bytes: (2 * LATTICE_PUBLIC_BYTES + rows * LIFTED_LEN)
                .next_multiple_of(TILE_BYTES),
            lists: 10,
            list_tiles: rows * POLYNOMIAL,
            kept_bytes: Kept::len(lattice, rows),
            keeps_parity: false,
        })
    }
    for_lattice!(lattice, make)
}

/// Writes the signature of the message whose hash is `mu`.
pub(crate) fn sign(
    lists: Lists<'_, '_>,
    key: &WrappedKey<'_>,
    mu: &[u8; MU_LEN],
    output: &mut [u8],
) -> Result<usize, Error> {
    let (machine, dsa) = (lists.machine, lists.lattice.dsa().ok_or(Error::WrongKeyType)?);
    let public = key.public.lattice()?.as_bytes();
    let request = [public, mu].map(Watched::new);
    let seeds = dsa_key::seeds(lists, &machine.unwrap(key)?);
    let output = room(output, dsa.signature_len())?;
    let (rho, top) = public.split_at_checked(RHO_LEN).ok_or(Error::Malformed)?;
    let signer =
        Signer { lists, dsa, kept: Kept::new(lists, (dsa.rows, Order::AsItIs), rho)?, top, mu };

    let (secrets, mut hedge) = (signer.secrets(&seeds)?, [0; 32]);
    machine.queue().host.fill_fresh(&mut hedge);
    let seed = &hash(machine, Function::Shake256, (&seeds, SIGNING_SEED), &[&hedge, mu]);
    drop(seeds);

    let (Attempt { commitment, terms, answer }, rejected) = signer.search(secrets, seed)?;
    let (witness, is_flawed) = signer.repeat((seed, rejected), terms, &answer);
    signer.verify(&commitment, &answer, &is_flawed)?;
    request.iter().try_for_each(Watched::check)?;
    signer.release(&commitment, [&answer, &witness], output)?;
    Ok(output.len())
}

/// What is public.
struct Signer<'m, 'a, 'r> {
    lists: Lists<'m, 'a>,
    dsa: &'static Dsa,
    kept: Kept,
    /// t₁, as the public key has it.
    top: &'r [u8],
    mu: &'r [u8; MU_LEN],
}

/// The NTTs of s₁, s₂ and t₀.
struct Secrets<'m>([Sealed<'m>; 3]);

struct Attempt<'m> {
    /// The hash c̃, and then zeros.
    commitment: [u8; TILE_BYTES],
    terms: Terms<'m>,
    answer: Answer<'m>,
}

/// What an answer is made of, beside the mask.
struct Terms<'m> {
    w: Sealed<'m>,
    cs1: Sealed<'m>,
    cs2: Sealed<'m>,
    ct0: Sealed<'m>,
}

/// The parts of a signature after its commitment: z and h.
struct Answer<'m> {
    response: Sealed<'m>,
    hint: Sealed<'m>,
}

impl<'m> Signer<'m, '_, '_> {
    fn top(&self) -> Sealed<'m> {
        self.lists.lift(self.dsa.rows, |numbers| fields::unpack(self.top, TOP_BITS, numbers))
    }

    fn product(&self, transformed: Sealed<'_>) -> Sealed<'m> {
        self.lists.matrix_product(&self.kept.matrix, self.dsa.rows, &transformed)
    }

    fn secrets(&self, seeds: &Sealed<'_>) -> Result<Secrets<'m>, Error> {
        let Self { lists, dsa, ref kept, .. } = *self;
        let [s1, s2] =
            dsa_key::secret_vectors(lists, (dsa.eta, [dsa.columns, dsa.rows]), seeds, kept)?;
        let s1 = lists.transform(&s1);
        let product = lists.matrix_product(&kept.matrix, dsa.rows, &s1);
        let t0 = lists.map(Formula::Remainder, &[&product, &s2, &self.top()]);
        Ok(Secrets([s1, lists.transform(&s2), lists.transform(&t0)]))
    }

    fn packing(&self) -> Packing {
        if self.dsa.gamma1_bits == 17 {
            Packing::Mask17
        } else {
            Packing::Mask19
        }
    }

    /// Tries one mask of `seed` after another, until a signature gives nothing away. Also returns how many
    /// were rejected.
    fn search(
        &self,
        secrets: Secrets<'_>,
        seed: &Sealed<'_>,
    ) -> Result<(Attempt<'m>, usize), Error> {
        let (&Self { lists, dsa, .. }, machine) = (self, self.lists.machine);
        let (mut masks, mut committer) =
            (Streams::of_dsa(machine, (seed, 0), self.packing().tiles()), self.committer());
        for rejected in 0..MAX_ATTEMPTS {
            let (attempt, count) = self.attempt(
                &secrets,
                &mut committer,
                masks.sample(lists, self.packing(), dsa.columns),
            )?;
            // declassify: whether the attempt has succeeded, but not which bound it has broken.
            if machine.declassify_is_zero(&self.is_beyond_bounds(&count))? {
                return Ok((attempt, rejected));
            }
        }
        Err(Error::Fault)
    }

    /// Also returns the count of its flaws, and of its hint's ones.
    fn attempt(
        &self,
        Secrets([s1, s2, t0]): &Secrets<'_>,
        committer: &mut Committer<'m>,
        mask: Sealed<'_>,
    ) -> Result<(Attempt<'m>, Sealed<'m>), Error> {
        let (&Self { lists, dsa, .. }, mut commitment) = (self, [0; TILE_BYTES]);
        let w = self.product(lists.transform(&mask));
        let hash = self.commit(committer, lists.map(Formula::High(dsa), &[&w]));
        // declassify: the commitment's hash, which depends on nothing secret but the mask.
        lists.machine.declassify_string(&hash, &mut commitment)?;

        let challenge = self.challenge(&commitment, 1)?;
        let [cs1, cs2, ct0] = [s1, s2, t0].map(|secret| lists.scale(&challenge, secret));
        drop(challenge);
        let terms = Terms { w, cs1, cs2, ct0 };
        let (answer, count) = self.answer(mask, &terms);
        Ok((Attempt { commitment, terms, answer }, count))
    }

    /// Also returns the count of its flaws, and of its hint's ones.
    fn answer(
        &self,
        mask: Sealed<'_>,
        Terms { w, cs1, cs2, ct0 }: &Terms<'_>,
    ) -> (Answer<'m>, Sealed<'m>) {
        let Self { lists, dsa, .. } = *self;
        let (response, flaws) = lists.tally(Formula::Response(dsa), &[&mask, cs1]);
        drop(mask);
        let (hint, ones) = lists.tally(Formula::Hint(dsa), &[w, cs2, ct0]);
        (Answer { response, hint }, lists.machine.add(&flaws, &ones))
    }

    /// The flag that says whether `count` has a flaw, or more ones than a hint may.
    fn is_beyond_bounds(&self, count: &Sealed<'_>) -> Sealed<'m> {
        let machine = self.lists.machine;
        machine.subtract_with_borrow(&machine.string(&[self.dsa.omega as u8]), count).1
    }

    /// Computes the answer a second time, from its mask's own streams. The flag says whether the responses
    /// differ, or a bound is broken.
    ///
    /// Verifying would show neither of two faults that give the key away: a wrong mask, such as one that
    /// was used before, and a low part that should have been rejected.
    fn repeat(
        &self,
        (seed, rejected): (&Sealed<'_>, usize),
        terms: Terms<'_>,
        first: &Answer<'_>,
    ) -> (Answer<'m>, Sealed<'m>) {
        let (&Self { lists, dsa, .. }, machine) = (self, self.lists.machine);
        let mut masks = Streams::of_dsa(machine, (seed, 0), self.packing().tiles());
        masks.skip(rejected * dsa.columns);
        let (second, count) = self.answer(masks.sample(lists, self.packing(), dsa.columns), &terms);
        let (_, differences) = lists.tally(Formula::Same, &[&first.response, &second.response]);
        (second, self.is_beyond_bounds(&machine.add(&count, &differences)))
    }

    /// Algorithm 8 of FIPS 204, from the public key. The flag `is_flawed` stands for its bounds.
    fn verify(
        &self,
        commitment: &[u8; TILE_BYTES],
        Answer { response, hint }: &Answer<'_>,
        is_flawed: &Sealed<'_>,
    ) -> Result<(), Error> {
        let (&Self { lists, dsa, .. }, machine) = (self, self.lists.machine);
        let product = self.product(lists.transform(response));
        let top = lists.transform(&self.top());
        let scaled = lists.scale(&self.challenge(commitment, DROPPED)?, &top);
        let high = lists.map(Formula::Hinted(dsa), &[&product, &scaled, hint]);
        let difference = machine
            .subtract(&self.commit(&mut self.committer(), high), &machine.string(commitment));
        let is_invalid = machine.mask(&difference, &machine.ones(0..TILE_BYTES), is_flawed);
        // declassify: whether the signature is valid, which it is unless something is broken.
        machine.declassify_is_zero(&is_invalid)?.then_some(()).ok_or(Error::Fault)
    }

    /// sigEncode of FIPS 204.
    fn release(
        &self,
        hash: &[u8; TILE_BYTES],
        [answer, witness]: [&Answer<'_>; 2],
        output: &mut [u8],
    ) -> Result<(), Error> {
        let (&Self { lists, dsa, .. }, room) = (self, &self.kept.matrix);
        let (commitment, rest) =
            output.split_at_mut_checked(dsa.commitment_len).ok_or(Error::Fault)?;
        let (fields, positions) = rest
            .split_at_mut_checked(dsa.columns * COEFFICIENTS / 8 * (dsa.gamma1_bits + 1))
            .ok_or(Error::Fault)?;
        copy_start(commitment, hash);
        // declassify: the signature.
        lists.declassify((&answer.response, &witness.response), room, |bytes| {
            let offsets =
                fields::released(bytes).map(|z| (1i32 << dsa.gamma1_bits).wrapping_sub(z));
            fields::pack(offsets, dsa.gamma1_bits + 1, fields);
        })?;
        lists
            .declassify((&answer.hint, &witness.hint), room, |bytes| {
                pack_hint(bytes, dsa.omega, positions)
            })?
            .ok_or(Error::Fault)
    }

    /// The NTT of `scale` times SampleInBall of FIPS 204.
    fn challenge(&self, commitment: &[u8; TILE_BYTES], scale: i16) -> Result<Sealed<'m>, Error> {
        let seed = commitment.get(..self.dsa.commitment_len).ok_or(Error::Fault)?;
        let (mut sponge, mut challenge) =
            (Sponge::<RATE>::new(seed, SHAKE), [[0; 2]; COEFFICIENTS]);
        let mut bytes = core::iter::repeat_with(|| sponge.squeeze()).flatten();
        let signs = u64::from_le_bytes(core::array::from_fn(|_| bytes.next().unwrap_or(0)));
        for (turn, index) in (0..=u8::MAX).skip(COEFFICIENTS - self.dsa.tau).enumerate() {
            let place = usize::from(bytes.find(|&byte| byte <= index).unwrap_or(0));
            challenge[usize::from(index)] = challenge[place];
            challenge[place] = if (signs >> turn) & 1 == 0 { scale } else { -scale }.to_le_bytes();
        }
        Ok(self.lists.transform(
            &self.lists.lift(1, |numbers| copy_start(numbers, challenge.as_flattened())),
        ))
    }

    fn committer(&self) -> Committer<'m> {
        let machine = self.lists.machine;
        // The high parts are below 44, or below 16.
        let bits = if self.dsa.gamma1_bits == 17 { 6 } else { 4 };
        let high_tiles = self.dsa.rows * COEFFICIENTS * bits / TILE_BITS;
        let len = MU_LEN + high_tiles * TILE_BYTES;
        let (blocks, first_padded) = (blocks_of(len), 1 + high_tiles);
        let mut message = machine.places.scratch((blocks * RATE).div_ceil(TILE_BYTES));
        machine.copy(message.piece_out(0, 1), &machine.string(self.mu));
        let tiles = message.tiles() - first_padded;
        let bytes = &machine.stage(tiles * TILE_BYTES, |bytes| {
            pad(bytes.get_mut(..blocks * RATE - len).unwrap_or_default(), SHAKE)
        });
        machine.push(typed::Load { tiles, out: message.tiles_out(first_padded, tiles), bytes });
        let masks = [machine.ones(0..self.dsa.commitment_len), machine.string(&[])];
        Committer { message, bits, high_tiles, blocks, masks }
    }

    /// The hash of μ and the `high` parts, and then zeros.
    fn commit(&self, committer: &mut Committer<'_>, high: Sealed<'_>) -> Sealed<'m> {
        let (Committer { message, bits, high_tiles, blocks, masks: [keep, set] }, machine) =
            (committer, self.lists.machine);
        self.lists.pack(message.tiles_out(1, *high_tiles), *bits, &high);
        let hash = machine.compute(HASH_TILES, |out| {
            machine.push(typed::Absorb { blocks: *blocks, out, message: Far(message) })
        });
        let first = hash.piece(0, 1);
        machine.mask(&first, keep, set)
    }
}

/// What stays the same from one commitment to the next.
struct Committer<'m> {
    /// μ, so many `high_tiles` with fields of `bits`, and the padding up to so many `blocks`.
    message: Sealed<'m>,
    bits: usize,
    high_tiles: usize,
    blocks: usize,
    /// What cuts a hash to its length.
    masks: [Sealed<'m>; 2],
}

/// HintBitPack of FIPS 204, unless the hint has more than `omega` ones.
fn pack_hint(released: &[u8], omega: usize, output: &mut [u8]) -> Option<()> {
    output.fill(0);
    let ((positions, ends), mut count) = (output.split_at_mut_checked(omega)?, 0);
    for (polynomial, end) in released.chunks_exact(4 * COEFFICIENTS).zip(ends) {
        for (index, _) in fields::released(polynomial).enumerate().filter(|&(_, one)| one != 0) {
            *positions.get_mut(count)? = index as u8;
            count += 1;
        }
        *end = count as u8;
    }
    Some(())
}
