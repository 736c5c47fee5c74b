//! Starts each request on a machine with that operation's layout.

use crate::exchange::{self, Scalar};
use crate::group::Group;
use crate::host::Host;
use crate::lattice::{dsa, kem, keys as lattice_keys, known_answer, Lists};
use crate::layout::Layout;
use crate::machine::Machine;
use crate::workspace::Workspace;
use crate::wrap::Destination;
use crate::{curve_keys, ecdh, ecdsa, eddsa, keygen, known_answers, rewrap, rsa};
use crate::{secret_keys, symmetric};
use tinkey_core::key::WrappedKey;
use tinkey_core::slot::{Point, Slot};
use tinkey_core::{Backend, Error, MasterKey, Request, VaultId};

/// The register backend.
pub struct Registers<'a, H> {
    host: &'a mut H,
    workspace: &'a mut Workspace<[u8]>,
}

impl<'a, H: Host> Registers<'a, H> {
    /// A backend that runs on `host`. What `workspace` holds does not matter. A request fails
    /// with [`Error::Fault`] if it is smaller than [`workspace_size`] says.
    pub fn new(host: &'a mut H, workspace: &'a mut Workspace<[u8]>) -> Self {
        Self { host, workspace }
    }

    /// Checks that the host's master key is that of its vault, as every slice does.
    pub fn check_master_key(&mut self) -> Result<(), Error> {
        Machine::new(self.host, self.workspace, &Layout::EMPTY).finish()
    }

    /// Checks that `key` belongs to the host's vault and is authentic, and does nothing with it.
    pub fn authenticate(&mut self, key: &WrappedKey<'_>) -> Result<(), Error> {
        Machine::new(self.host, self.workspace, &rewrap::LAYOUT).unwrap(key).map(drop)
    }

    /// Computes known answers with every routine that the host's features add to the baseline. Fails
    /// with [`Error::Fault`] if one is wrong, and the host must then not claim those features.
    pub fn check_features(&mut self) -> Result<(), Error> {
        known_answers::check(&Machine::new(self.host, self.workspace, &known_answers::LAYOUT))?;
        known_answer::check(&Machine::new(self.host, self.workspace, &known_answer::LAYOUT))
    }
}

/// The exchange of master keys. No [`Request`] leads to any of these.
impl<H: Host> Registers<'_, H> {
    /// Has the CPU, which must have RDRAND, replace the host's master key by a random one. Returns the
    /// identifier of that. After a failure the host may have neither key.
    pub fn seed(&mut self) -> Result<VaultId, Error> {
        exchange::seed(&Machine::new(self.host, self.workspace, &exchange::SEED_LAYOUT))
    }

    /// Blinds the point of `slot`. Returns the scalar that undoes that, and the x of the blinded point.
    pub fn challenge(&mut self, slot: &Slot) -> Result<(Scalar, [u8; 32]), Error> {
        exchange::challenge(&self.exchange(), slot)
    }

    /// A new scalar, and the point that another host can [`Registers::enclose`] its master key to.
    pub fn invitation(&mut self) -> Result<(Scalar, Point), Error> {
        exchange::invitation(&self.exchange())
    }

    /// Encrypts the host's master key to `holder`. Whoever chooses that point gets the master key.
    pub fn enclose(&mut self, holder: &Point) -> Result<Slot, Error> {
        let own = self.invitation()?;
        exchange::enclose(&self.exchange(), &own, holder)
    }

    /// Opens `slot`, and writes the `pad` with which the host's debug registers give its master key.
    ///
    /// After a challenge, `point` is the answer. After an invitation, it is the slot's own.
    pub fn adopt(
        &mut self,
        scalar: &Scalar,
        point: &Point,
        slot: &Slot,
        pad: &mut MasterKey,
    ) -> Result<(), Error> {
        exchange::adopt(&self.exchange(), (scalar, point), slot, pad)
    }

    fn exchange(&mut self) -> Machine<'_> {
        Machine::new(self.host, self.workspace, &exchange::LAYOUT)
    }
}

/// The bytes of the workspace that `request` needs. Only for ML-DSA and ML-KEM is that more than the usual
/// [`Workspace`] has, and it is never more than a [`LargeWorkspace`](crate::LargeWorkspace) has.
pub fn workspace_size(request: &Request<'_>) -> usize {
    (Workspace::BODY + layout(request).body_len()).next_multiple_of(align_of::<Workspace>())
}

fn layout(request: &Request<'_>) -> &'static Layout {
    match request {
        Request::Import { .. } | Request::RsaPrivate { .. } => &rsa::LAYOUT,
        Request::GenerateRsa { .. } => &keygen::LAYOUT,
        Request::ImportOnCurve { curve, .. } | Request::GenerateOnCurve { curve, .. } => {
            curve_keys::LAYOUTS.on(*curve)
        }
        Request::Ecdsa { curve, .. } => ecdsa::LAYOUTS.on(*curve),
        Request::Eddsa { .. } => &eddsa::LAYOUT,
        Request::Derive { peer, .. } => ecdh::LAYOUTS.on(peer.curve()),
        Request::ImportSecret { .. } | Request::GenerateSecret { .. } => &secret_keys::LAYOUT,
        Request::Symmetric { task, .. } => symmetric::layout(task),
        Request::ImportLattice { lattice, .. } | Request::GenerateLattice { lattice, .. } => {
            lattice_keys::layout(*lattice)
        }
        Request::MlDsa { public, .. } => dsa::layout(public.lattice()),
        Request::Decapsulate { public, .. } => kem::layout(public.lattice()),
        Request::Restrict { .. } | Request::Check { .. } | Request::Rewrap { .. } => {
            &rewrap::LAYOUT
        }
    }
}

impl<H: Host> Backend for Registers<'_, H> {
    fn perform(&mut self, request: &Request<'_>, output: &mut [u8]) -> Result<usize, Error> {
        let machine = &Machine::new(self.host, self.workspace, layout(request));
        if machine.queue().has_failed() {
            return Err(Error::Fault);
        }
        let group = |curve| Group { machine, curve };
        let lists = |lattice| Lists { machine, lattice };
        match *request {
            Request::Import { public, private, terms, .. } => {
                rsa::import(machine, &public, private, Destination { output, terms })
            }
            Request::RsaPrivate { key, input, .. } => rsa::private(machine, &key, input, output),
            Request::GenerateRsa { bits, terms, .. } => {
                keygen::generate(machine, bits, Destination { output, terms })
            }
            Request::ImportOnCurve { curve, private, claimed, terms, .. } => {
                curve_keys::import(group(curve), private, claimed, Destination { output, terms })
            }
            Request::GenerateOnCurve { curve, terms, .. } => {
                curve_keys::generate(group(curve), Destination { output, terms })
            }
            Request::Ecdsa { key, curve, digest, .. } => {
                ecdsa::sign(group(curve), &key, digest, output)
            }
            Request::Eddsa { key, public, message, .. } => {
                eddsa::sign(group(public.curve()), &key, public.as_bytes(), message, output)
            }
            Request::Derive { key, peer, .. } => {
                ecdh::derive(group(peer.curve()), &key, &peer, output)
            }
            Request::ImportSecret { secret, private, claimed, terms, .. } => {
                let to = Destination { output, terms };
                secret_keys::import(machine, (secret, private), claimed, to)
            }
            Request::GenerateSecret { secret, len, terms, .. } => {
                secret_keys::generate(machine, (secret, len), Destination { output, terms })
            }
            Request::Symmetric { key, task, .. } => symmetric::perform(machine, &key, task, output),
            Request::ImportLattice { lattice, seed, claimed, terms, .. } => {
                lattice_keys::import(lists(lattice), seed, claimed, Destination { output, terms })
            }
            Request::GenerateLattice { lattice, terms, .. } => {
                lattice_keys::generate(lists(lattice), Destination { output, terms })
            }
            Request::MlDsa { key, public, mu, .. } => {
                dsa::sign(lists(public.lattice()), &key, mu, output)
            }
            Request::Decapsulate { key, public, ciphertext, .. } => {
                kem::decapsulate(lists(public.lattice()), &key, ciphertext, output)
            }
            Request::Restrict { key, terms, .. } => {
                rewrap::restrict(machine, &key, Destination { output, terms: Some(terms) })
            }
            Request::Check { key, .. } => machine.unwrap(&key).map(|_| 0),
            Request::Rewrap { key, current, new, new_vault, .. } => {
                rewrap::rewrap(machine, &key, current, (new, new_vault), output)
            }
        }
    }
}
