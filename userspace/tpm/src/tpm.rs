//! The conversation with the TPM.

use crate::connection::connect;
use crate::error::{failed, reason, Error};
use crate::pcrs::Pcrs;
use crate::stored::Stored;
use crate::{point, templates};
use tss_esapi::attributes::SessionAttributesBuilder;
use tss_esapi::constants::response_code::Tss2ResponseCodeKind as Reason;
use tss_esapi::constants::{CapabilityType, SessionType};
use tss_esapi::handles::{KeyHandle, SessionHandle};
use tss_esapi::interface_types::algorithm::HashingAlgorithm::Sha256;
use tss_esapi::interface_types::resource_handles::Hierarchy;
use tss_esapi::interface_types::session_handles::AuthSession;
use tss_esapi::structures::{Auth, CapabilityData, Digest, EccPoint, Public, SymmetricDefinition};
use tss_esapi::{Context, WrapperErrorKind};

/// The TPM voids a check of the PCRs when any PCR is extended, even one that was not checked. At
/// boot, systemd and the kernel's IMA extend theirs at any time. So a voided check is repeated.
const ATTEMPTS: usize = 30;

/// A TPM with the parent key loaded. Dropping it leaves the TPM as it was found.
pub struct Tpm {
    context: Context,
    parent: KeyHandle,
    parent_name: [u8; 34],
}

impl Tpm {
    pub fn open() -> Result<Self, Error> {
        let mut context = connect()?;
        let template = templates::parent().map_err(failed)?;
        let parent = context
            .execute_with_session(Some(AuthSession::Password), |context| {
                context.create_primary(Hierarchy::Owner, template, None, None, None, None)
            })
            .map_err(|error| match reason(error) {
                Some(Reason::BadAuth | Reason::AuthFail) => Error::OwnerPassword,
                Some(Reason::Hierarchy) => Error::HierarchyOff,
                _ => failed(error),
            })?
            .key_handle;
        let parent_name = fixed(context.tr_get_name(parent.into()).map_err(failed)?.value())?;
        Ok(Self { context, parent, parent_name })
    }

    /// Makes a key that is bound to the present values of `pcrs`.
    pub fn create(&mut self, pcrs: Pcrs, pin: Option<Auth>) -> Result<Stored, Error> {
        // The TPM would leave the PCRs that it lacks out of the policy, and not say so.
        self.require_active(pcrs)?;
        let has_pin = pin.is_some();
        let policy = self.in_session(SessionType::Policy, |context, session| {
            satisfy_policy(context, session, pcrs, has_pin)?;
            context.policy_get_digest(session.try_into()?)
        });
        let policy = fixed(&policy.map_err(failed)?)?;

        let parent = self.parent;
        let key = self.in_session(SessionType::Hmac, |context, session| {
            let template = templates::key(&policy, has_pin, EccPoint::default())?;
            context.execute_with_session(Some(session), |context| {
                context.create(parent, template, pin, None, None, None)
            })
        });
        let key = key.map_err(failed)?;
        let Public::Ecc { unique, .. } = &key.out_public else { return Err(failed(NONSENSE)) };
        let (point, private) = (point::from_tpm(unique)?, key.out_private.to_vec());
        Ok(Stored { has_pin, pcrs, parent: self.parent_name, policy, point, private })
    }

    /// The x coordinate of `peer` times the private key.
    pub fn derive(
        &mut self,
        stored: &Stored,
        peer: &EccPoint,
        pin: Option<Auth>,
    ) -> Result<[u8; 32], Error> {
        // Sessions are salted to the parent. Whoever could put their own in its place, on the bus,
        // could then guess at the PIN offline.
        if stored.parent != self.parent_name {
            return Err(Error::OtherTpm);
        }
        let key = self.load(stored)?;
        self.context.tr_set_auth(key.into(), pin.unwrap_or_default()).map_err(failed)?;
        let mut attempts = std::iter::repeat_with(|| {
            self.in_session(SessionType::Policy, |context, session| {
                satisfy_policy(context, session, stored.pcrs, stored.has_pin)?;
                context.execute_with_session(Some(session), |c| c.ecdh_z_gen(key, peer.clone()))
            })
        })
        .take(ATTEMPTS);
        let is_void = |error: &tss_esapi::Error| reason(*error) == Some(Reason::PcrChanged);
        let product = attempts
            .find(|attempt| !attempt.as_ref().is_err_and(is_void))
            .ok_or_else(|| Error::Failed("another program keeps extending its PCRs".into()))?
            .map_err(|error| match reason(error) {
                Some(Reason::PolicyFail) => Error::PcrsChanged(stored.pcrs.to_string()),
                Some(Reason::AuthFail) => Error::WrongPin,
                Some(Reason::Lockout) => Error::Lockout,
                Some(Reason::EccPoint | Reason::NoResult) => Error::BadPoint,
                _ => failed(error),
            })?;
        point::coordinate(product.x())
    }

    fn require_active(&mut self, pcrs: Pcrs) -> Result<(), Error> {
        let answer = self.context.get_capability(CapabilityType::AssignedPcr, 0, 1);
        let (CapabilityData::AssignedPcr(banks), _) = answer.map_err(failed)? else {
            return Err(failed(NONSENSE));
        };
        let wanted = pcrs.slots().map_err(failed)?;
        let active = banks.get_selections().iter().any(|bank| {
            bank.hashing_algorithm() == Sha256 && wanted.iter().all(|&pcr| bank.is_selected(pcr))
        });
        active.then_some(()).ok_or(Error::InactiveBank)
    }

    fn load(&mut self, stored: &Stored) -> Result<KeyHandle, Error> {
        let point = point::to_tpm(&stored.point)?;
        let public = templates::key(&stored.policy, stored.has_pin, point).map_err(failed)?;
        let private = stored.private[..].try_into().map_err(|_| Error::Damaged)?;
        let parent = self.parent;
        self.context
            .execute_with_session(Some(AuthSession::Password), |c| c.load(parent, private, public))
            .map_err(|error| match reason(error) {
                Some(Reason::Integrity | Reason::Size | Reason::Insufficient) => Error::Damaged,
                _ => failed(error),
            })
    }

    /// Runs `work` with a new session. Its key comes from a salt that is encrypted to the parent, so
    /// a listener on the bus can neither read the PIN and the result, nor test guesses at the PIN.
    fn in_session<T>(
        &mut self,
        kind: SessionType,
        work: impl FnOnce(&mut Context, AuthSession) -> tss_esapi::Result<T>,
    ) -> tss_esapi::Result<T> {
        let (context, cipher) = (&mut self.context, SymmetricDefinition::AES_128_CFB);
        let session =
            context.start_auth_session(Some(self.parent), None, None, kind, cipher, Sha256);
        let session = session?.ok_or(NONSENSE)?;
        let (attributes, mask) =
            SessionAttributesBuilder::new().with_decrypt(true).with_encrypt(true).build();
        context.tr_sess_set_attributes(session, attributes, mask)?;
        let result = work(context, session);
        let flushed = context.flush_context(SessionHandle::from(session).into());
        result.and_then(|result| flushed.map(|()| result))
    }
}

/// Enters the present values of `pcrs` into a session, and the promise of a PIN if there is one.
fn satisfy_policy(
    context: &mut Context,
    session: AuthSession,
    pcrs: Pcrs,
    has_pin: bool,
) -> tss_esapi::Result<()> {
    let session = session.try_into()?;
    context.policy_pcr(session, Digest::default(), pcrs.selection()?)?;
    if has_pin {
        context.policy_auth_value(session)?;
    }
    Ok(())
}

const NONSENSE: tss_esapi::Error =
    tss_esapi::Error::WrapperError(WrapperErrorKind::WrongValueFromTpm);

fn fixed<const N: usize>(answer: &[u8]) -> Result<[u8; N], Error> {
    answer.try_into().map_err(|_| failed(NONSENSE))
}
