//! Moves a master key through a [`Slot`], so that RAM holds only points and ciphertext.
//!
//! A host that lacks the master key first [`seed`]s a *temporary* one inside the CPU, which seals its
//! numbers meanwhile. It can then get the real one in two ways:
//!
//! - From a stored slot, with the point C = cG, whose holder has the key s. The host draws d, and its
//!   [`challenge`] is X = C / d. The holder answers sX, and d sX = sC is the slot's shared secret.
//! - From another CPU. The host draws d, and its [`invitation`] is dG. The other CPU draws c likewise,
//!   and [`enclose`]s the master key in a new slot with C = cG. Then dC is the shared secret.
//!
//! Both ways end with [`adopt`], which multiplies a point by d and opens the slot.

use crate::ecdh::is_on_curve;
use crate::group::{self, Group};
use crate::layout::{Layout, Needs};
use crate::machine::Machine;
use crate::parity::Watched;
use crate::place::Sealed;
use crate::sha512;
use crate::step::{typed, Field, Purpose};
use crate::wrap::{wipe, Destination, Under};
use tinkey_core::curve::{self, Curve, UNCOMPRESSED};
use tinkey_core::descriptor::CoefficientA;
use tinkey_core::key::{Public, WrappedKey};
use tinkey_core::slot::{context, Point, Slot};
use tinkey_core::{Error, MasterKey, VaultId};

/// One flipped bit can turn a sealed secret into a number that a reader of RAM knows. So nothing is
/// released before the parity has been checked.
pub(crate) const LAYOUT: Layout = Layout::new(Needs { numbers: 16, ..group::WITH_PARITY });
/// A parity would keep something of the fresh bytes.
pub(crate) const SEED_LAYOUT: Layout = Layout::new(Needs { public_bytes: 64, ..Needs::NOTHING });

const CURVE: Curve = Curve::P256;
const LEN: usize = CURVE.element_len();
/// No master key yields this identifier, so no request can use a [`Scalar`] as a key.
const NO_VAULT: VaultId = [0; 16];

/// The secret d of one exchange, wrapped under the master key of the host that drew it. It is wiped on
/// drop, because with that key it would open the slot for ever.
pub struct Scalar {
    wrapped: [u8; 256],
    len: usize,
}

impl Drop for Scalar {
    fn drop(&mut self) {
        wipe(&mut self.wrapped);
    }
}

impl Scalar {
    /// A new scalar, and a copy as its witness.
    fn draw<'m>(group: &'m Group<'m, '_>, order: &'m Sealed<'m>) -> [Sealed<'m>; 2] {
        // The draw is so much wider than the order that its remainder is as good as uniform.
        let scalar = group.scalars(order).reduce(&group.machine.draw(Purpose::Exchange, 1));
        let witness = group.machine.compute(1, |out| group.machine.copy(out, &scalar));
        [scalar, witness]
    }

    /// The parity does not cover a wrapping, so this comes after its check, and the witness must give
    /// the same tag. The format of a wrapped key has room for a `point`, which is never read again.
    fn wrap(
        machine: &Machine<'_>,
        [scalar, witness]: &[Sealed<'_>; 2],
        point: &Point,
    ) -> Result<Self, Error> {
        let (mut private, encoding) = (machine.private_part(CURVE.private_len())?, encode(point));
        machine.copy(private.out(), scalar);
        let public = &Public::Curve(curve::Point::parse(CURVE, &encoding)?);
        let mut this = Self { wrapped: [0; 256], len: 0 };
        let to = Destination { output: &mut this.wrapped, terms: None };
        this.len = machine.wrap_for((Under::Host, &NO_VAULT), private, public, to)?.len();
        let agrees = machine.wraps_to(Under::Host, witness, &this.parse()?)?;
        agrees.then_some(this).ok_or(Error::Fault)
    }

    fn unwrap<'m>(&self, machine: &'m Machine<'_>) -> Result<Sealed<'m>, Error> {
        machine.decrypt(Under::Host, &self.parse()?)
    }

    fn parse(&self) -> Result<WrappedKey<'_>, Error> {
        WrappedKey::parse(&self.wrapped[..self.len])
    }
}

fn encode(point: &Point) -> [u8; 1 + 2 * LEN] {
    let mut encoding = [UNCOMPRESSED; 1 + 2 * LEN];
    encoding[1..][..LEN].copy_from_slice(&point.x);
    encoding[1 + LEN..].copy_from_slice(&point.y);
    encoding
}

/// The ladder takes any x, and on the curve's twist it would give away a part of the scalar.
fn validate(group: Group<'_, '_>, point: &Point) -> Result<(), Error> {
    curve::Point::parse(CURVE, &encode(point))?;
    let is_valid = is_on_curve(group, CoefficientA::MinusThree, [&point.x, &point.y])?;
    is_valid.then_some(()).ok_or(Error::InvalidPoint)
}

/// Replaces the host's master key by a temporary one, and returns the identifier of that.
pub(crate) fn seed(machine: &Machine<'_>) -> Result<VaultId, Error> {
    let queue = &mut machine.queue();
    let mut identifier = queue.reserve(size_of::<MasterKey>() + size_of::<VaultId>())?;
    let (fresh, mut bytes) = (&identifier.take(size_of::<MasterKey>()), MasterKey::default());
    queue.host.fill_fresh(&mut bytes);
    queue.open(fresh).copy_from_slice(&bytes);
    wipe(&mut bytes);
    queue.push(typed::Seed { identifier: &mut identifier, fresh });
    // declassify: whether RDRAND worked, and the identifier.
    let has_worked = queue.run();
    // Should RDRAND be weak, these bytes still defeat whoever reads RAM later.
    wipe(&mut queue.open(fresh));
    let identifier: VaultId = queue.public(&identifier).try_into().map_err(|_| Error::Fault)?;
    let is_new = has_worked? && identifier != queue.host.vault();
    is_new.then_some(identifier).ok_or(Error::NoRandomness)
}

/// Draws d, and gives the x of `slot`'s point divided by d.
pub(crate) fn challenge(machine: &Machine<'_>, slot: &Slot) -> Result<(Scalar, [u8; LEN]), Error> {
    let (group, request) = (Group { machine, curve: CURVE }, [Watched::new(&slot.point.x)]);
    validate(group, &slot.point)?;
    let order = group.order();
    let scalar = Scalar::draw(&group, &order);
    let reciprocal = group.divide(Field::Scalars(CURVE), &machine.number(1, &[1]), &scalar[0]);
    let ([blinded], mut x) = (group.multiples(&reciprocal, &slot.point.x), [0; LEN]);
    // declassify: the challenge.
    x.copy_from_slice(&group.release::<1>(&blinded, &request)?[0]);
    Ok((Scalar::wrap(machine, &scalar, &slot.point)?, x))
}

/// Draws d, and gives dG.
pub(crate) fn invitation(machine: &Machine<'_>) -> Result<(Scalar, Point), Error> {
    let group = Group { machine, curve: CURVE };
    let (order, mut point) = (group.order(), Point::default());
    let scalar = Scalar::draw(&group, &order);
    // declassify: the point.
    let [x, y] = group.release(&group.multiple_of_base(&scalar[0], 2), &[])?;
    point.x.copy_from_slice(&x);
    point.y.copy_from_slice(&y);
    Ok((Scalar::wrap(machine, &scalar, &point)?, point))
}

/// The wrapping key of `slot`, if its shared secret is `scalar` times `peer`.
fn wrapping_key<'m>(
    machine: &'m Machine<'_>,
    scalar: &Scalar,
    peer: &Point,
    slot: &Slot,
) -> Result<Sealed<'m>, Error> {
    let (group, scalar) = (Group { machine, curve: CURVE }, scalar.unwrap(machine)?);
    validate(group, peer)?;
    let [shared] = group.multiples(&scalar, &peer.x);
    Ok(sha512::digest(machine, &shared, LEN, &context(&slot.vault, &slot.point)))
}

/// Encrypts the host's master key to `holder`, with the scalar and the point of an [`invitation`].
pub(crate) fn enclose(
    machine: &Machine<'_>,
    (scalar, point): &(Scalar, Point),
    holder: &Point,
) -> Result<Slot, Error> {
    let vault = machine.queue().host.vault();
    let (mut slot, request) =
        (Slot { vault, point: *point, ..Slot::default() }, Watched::new(&holder.x));
    let key = &wrapping_key(machine, scalar, holder, &slot)?;
    let witness = &machine.compute(1, |out| machine.copy(out, key));
    request.check()?;
    let queue = &mut machine.queue();
    queue.check_parity();
    let out = &mut queue.reserve(slot.ciphertext.len())?;
    queue.push(typed::Enclose { out, key, witness });
    // declassify: the ciphertext.
    if !queue.run()? {
        return Err(Error::Fault);
    }
    slot.ciphertext.copy_from_slice(queue.public(out));
    Ok(slot)
}

/// Opens `slot` with `scalar` times `point`. With the new `pad`, the host's debug registers give the
/// slot's master key. They stay as they are, so no NMI can leave them half written.
pub(crate) fn adopt(
    machine: &Machine<'_>,
    (scalar, point): (&Scalar, &Point),
    slot: &Slot,
    pad: &mut MasterKey,
) -> Result<(), Error> {
    let key = &wrapping_key(machine, scalar, point, slot)?;
    let queue = &mut machine.queue();
    let mut out = queue.reserve(slot.ciphertext.len() + slot.vault.len() + pad.len())?;
    let (ciphertext, vault) = (&out.take(slot.ciphertext.len()), &out.take(slot.vault.len()));
    queue.open(ciphertext).copy_from_slice(&slot.ciphertext);
    queue.open(vault).copy_from_slice(&slot.vault);
    queue.push(typed::Adopt { pad: &mut out, key, ciphertext, vault });
    // declassify: whether the slot has opened, and if so the pad.
    if !queue.run()? {
        return Err(Error::WrongAnswer);
    }
    pad.copy_from_slice(queue.public(&out));
    Ok(())
}
