//! Private-key operations, the same over the device and the unprotected engine.

use crate::public_key::Method;
use crate::{curve, rsa};
use crate::{Backend, Device, Error, Key, KeyType, MasterKey, Padding, PrivateKey, PublicKey};
use crate::{Observer, Result, Scheme, VaultId};
use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::Arc;
use tinkey_abi::{operation, MAX_KEY};
use tinkey_core::{key::Algorithm, rsa::GENERATED_BITS, KeyKind, Request};
use tinkey_engine::{Engine, Features};
use zeroize::Zeroizing;

/// Computes with wrapped keys. Clones are cheap, and calls from many threads run side by side.
#[derive(Clone)]
pub struct Hsm {
    executor: Arc<Executor>,
    backend: Backend,
}

enum Executor {
    Device(Device),
    Unprotected(Engine, VaultId),
}

impl Hsm {
    /// Uses the kernel module. While that is locked, operations fail with [`Error::Locked`]; once it
    /// is unlocked again, the same `Hsm` works.
    pub fn device() -> Result<Self> {
        Ok(Self::new(Executor::Device(Device::open()?)))
    }

    /// Runs the module's code in this process, with the master key in RAM. **This protects nothing.**
    /// It serves for trying tinkey, for preparing key files offline, and for tests.
    ///
    /// It uses the fastest routines that the CPU can run, unless the environment variable
    /// `TINKEY_CPU` names a lower [`Hsm::cpu_path`].
    pub fn unprotected(master_key: &MasterKey) -> Result<Self> {
        let limit = tinkey_engine::allowed_features();
        Self::unprotected_up_to(master_key, limit.map_err(|e| Error::Unsupported(e.to_string()))?)
    }

    /// As [`Hsm::unprotected`], on no higher CPU path than `limit`. It serves `tinkey selftest`.
    #[doc(hidden)]
    pub fn unprotected_up_to(master_key: &MasterKey, limit: Features) -> Result<Self> {
        if let Some(feature) = tinkey_engine::missing_cpu_feature() {
            return Err(Error::CpuFeature(feature));
        }
        let vault = master_key.vault_id();
        crate::scrubbed(|| {
            let engine = Engine::with_limit(master_key.expose(), vault.0, limit);
            Ok(Self::new(Executor::Unprotected(engine.map_err(Error::from_backend)?, vault)))
        })
    }

    /// As [`Hsm::device`], but `observer` measures every request. It serves `tinkey selftest`.
    #[doc(hidden)]
    pub fn observed(observer: &Observer) -> Result<Self> {
        Ok(Self::new(Executor::Device(Device::open()?.observed_by(observer))))
    }

    fn new(executor: Executor) -> Self {
        Self { executor: Arc::new(executor), backend: Backend::default() }
    }

    /// Chooses a backend, or fails if it cannot be used. Nothing ever falls back to another.
    pub fn with_backend(self, backend: Backend) -> Result<Self> {
        // The status interrupts every CPU, and the register backend is always there.
        if let (Executor::Device(device), true) = (&*self.executor, backend != Backend::Register) {
            if let Some(obstacle) = device.status()?.obstacle(backend) {
                let message = format!("the {backend} backend is not available: {obstacle}");
                return Err(Error::Unsupported(message));
            }
        }
        Ok(Self { backend, ..self })
    }

    /// As [`Device::cpu_path`], for the device or the unprotected engine.
    pub fn cpu_path(&self) -> Option<&'static str> {
        match &*self.executor {
            Executor::Device(device) => device.cpu_path(),
            Executor::Unprotected(engine, _) => Some(engine.features().name()),
        }
    }

    /// The vault whose keys can be used, and that new keys will belong to.
    pub fn vault_id(&self) -> Result<VaultId> {
        match &*self.executor {
            Executor::Device(device) => device.status()?.vault_id().ok_or(Error::Locked),
            Executor::Unprotected(_, vault) => Ok(*vault),
        }
    }

    /// Wraps a private key under the master key, and tries it out.
    pub fn import(&self, key: &PrivateKey) -> Result<Key> {
        crate::scrubbed(|| self.new_key(operation::IMPORT, &key.public, &key.private, None))
    }

    /// Makes a key inside the protection: of 2048, 3072 or 4096 bits for RSA. That takes up to
    /// seconds. A fatal signal ends it.
    pub fn generate(&self, key_type: KeyType) -> Result<Key> {
        self.generate_with_progress(key_type, &AtomicU32::new(0))
    }

    /// As [`Hsm::generate`]. Another thread can watch `progress` count the prime candidates tested.
    pub fn generate_with_progress(&self, key_type: KeyType, progress: &AtomicU32) -> Result<Key> {
        let (algorithm, size) = match key_type.kind() {
            KeyKind::Curve(curve) => (curve.into(), Vec::new()),
            KeyKind::Rsa { bits } if GENERATED_BITS.contains(&bits) => {
                (Algorithm::RsaCrt, (bits as u16).to_le_bytes().into())
            }
            KeyKind::Rsa { .. } => {
                return Err(Error::Unsupported(format!("{key_type} keys cannot be generated")))
            }
        };
        self.new_key(operation::GENERATE, &[algorithm as u8], &size, Some(progress))
    }

    /// Wraps a key anew, under the master key `new`, and checks the result. The private key stays
    /// inside the protection. [`Store::rekey`](crate::Store::rekey) does this to a whole store.
    ///
    /// Whoever has `new` can read the key. So the device demands `CAP_SYS_ADMIN`, and that `current`
    /// is the master key that it holds.
    pub fn rewrap(&self, key: &Key, current: &MasterKey, new: &MasterKey) -> Result<Key> {
        let (key, mut output) = (key.as_bytes(), vec![0; MAX_KEY]);
        let length = match &*self.executor {
            Executor::Device(device) => {
                device.rewrap(self.backend, key, [current, new], &mut output).map_err(denied_rekey)
            }
            Executor::Unprotected(engine, _) => crate::scrubbed(|| {
                Request::rewrap(key, current.expose(), new.expose(), &new.vault_id().0)
                    .and_then(|request| self.on_engine(engine, &request, &mut output, None))
                    .map_err(Error::from_backend)
            }),
        }?;
        Key::from_bytes(&output[..length])
    }

    /// Unlocks the device for a rekey. The unprotected engine keeps the master key that it has.
    pub(crate) fn load(&self, master_key: &MasterKey) -> Result<()> {
        match &*self.executor {
            Executor::Device(device) => device.unlock(master_key).map_err(denied_rekey),
            Executor::Unprotected(..) => Ok(()),
        }
    }

    /// Signs a message. The signature is in the form that OpenSSL's `dgst -sign` writes.
    pub fn sign(&self, key: &Key, scheme: Scheme, message: &[u8]) -> Result<Vec<u8>> {
        self.sign_input(key, scheme, &scheme.input(message))
    }

    /// Signs a message by its digest, such as [`Hash::digest_reader`](crate::Hash::digest_reader)
    /// gives for a message of any size. Ed25519 cannot do that.
    pub fn sign_digest(&self, key: &Key, scheme: Scheme, digest: &[u8]) -> Result<Vec<u8>> {
        scheme.check_takes_digest()?;
        self.sign_input(key, scheme, digest)
    }

    fn sign_input(&self, key: &Key, scheme: Scheme, input: &[u8]) -> Result<Vec<u8>> {
        let method = key.public_key().method(scheme, input)?;
        let key_type = key.public_key().key_type();
        let length = key_type.kind().signature_len().ok_or(key_type.cannot("sign"))?;
        let sign = |operation, input: &[u8]| {
            let mut signature = vec![0; length];
            self.perform(operation, key.as_bytes(), input, &mut signature, None).map(|_| signature)
        };
        match method {
            Method::Rsa(public, encoding) => {
                sign(operation::RSA_PRIVATE, &rsa::signing::encode(public, encoding, input)?)
            }
            Method::Ecdsa(&curve::Public { curve, .. }, encoding) => {
                let digest = curve::signing::ecdsa_input(curve, input)?;
                curve::signing::encode_ecdsa(curve, encoding, sign(operation::ECDSA_SIGN, &digest)?)
            }
            Method::Ed25519(_) => sign(operation::EDDSA_SIGN, input),
        }
    }

    /// Agrees on a secret with a peer, by ECDH or X25519. The result is the bare x coordinate, as
    /// from OpenSSL's `pkeyutl -derive`: put it through a KDF. A peer that is off the curve or of
    /// small order is [`Error::InvalidPoint`].
    pub fn derive(&self, key: &Key, peer: &PublicKey) -> Result<Zeroizing<Vec<u8>>> {
        let own = key.public_key().key_type();
        if !own.derives() {
            return Err(own.cannot("derive"));
        }
        let point = peer.on_curve().filter(|_| peer.key_type() == own);
        let peer = point.ok_or(Error::PeerType { own, peer: peer.key_type() })?;
        let mut secret = Zeroizing::new(vec![0; peer.curve.element_len()]);
        self.perform(operation::DERIVE, key.as_bytes(), &peer.point, &mut secret, None)?;
        Ok(secret)
    }

    /// Decrypts a ciphertext, which must be as long as the modulus and below it. The padding is
    /// checked in constant time, and every failure of that is [`Error::Decryption`].
    pub fn decrypt(
        &self,
        key: &Key,
        padding: &Padding,
        ciphertext: &[u8],
    ) -> Result<Zeroizing<Vec<u8>>> {
        let key_type = key.public_key().key_type();
        let modulus = key.public_key().modulus().filter(|_| key_type.descriptor().decrypts);
        let modulus = modulus.ok_or(key_type.cannot("decrypt"))?;
        Error::check_length("ciphertext", ciphertext, modulus.len())?;
        let mut block = Zeroizing::new(vec![0; ciphertext.len()]);
        self.perform(operation::RSA_PRIVATE, key.as_bytes(), ciphertext, &mut block, None)?;
        Ok(Zeroizing::new(rsa::encryption::decode(padding, &mut block)?.to_vec()))
    }

    fn new_key(
        &self,
        operation: u32,
        key: &[u8],
        input: &[u8],
        progress: Option<&AtomicU32>,
    ) -> Result<Key> {
        let mut wrapped = vec![0; MAX_KEY];
        let length = self.perform(operation, key, input, &mut wrapped, progress)?;
        wrapped.truncate(length);
        Key::from_bytes(&wrapped)
    }

    fn perform(
        &self,
        operation: u32,
        key: &[u8],
        input: &[u8],
        output: &mut [u8],
        progress: Option<&AtomicU32>,
    ) -> Result<usize> {
        match &*self.executor {
            Executor::Device(device) => {
                device.request(self.backend, operation, key, input, output, progress)
            }
            Executor::Unprotected(engine, _) => Request::parse(operation, key, input)
                .and_then(|request| self.on_engine(engine, &request, output, progress))
                .map_err(Error::from_backend),
        }
    }

    fn on_engine(
        &self,
        engine: &Engine,
        request: &Request<'_>,
        output: &mut [u8],
        progress: Option<&AtomicU32>,
    ) -> Result<usize, tinkey_core::Error> {
        match self.backend {
            Backend::Register => engine.perform(request, output, progress),
            Backend::Tsx | Backend::Copker => engine.perform_as_arena(request, output),
        }
    }
}

/// The device's refusal speaks of unlocking, but here it is a rekey that lacks the privilege.
fn denied_rekey(error: Error) -> Error {
    if matches!(error, Error::NotAdministrator) {
        return Error::RekeyDenied;
    }
    error
}

impl fmt::Debug for Hsm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protected = matches!(*self.executor, Executor::Device(_));
        f.debug_struct("Hsm")
            .field("protected", &protected)
            .field("backend", &self.backend)
            .finish()
    }
}
