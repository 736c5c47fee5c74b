//! Binds each parameter set to its type in RustCrypto's crates.

use ml_dsa::{
    Keypair, MlDsa44, MlDsa65, MlDsa87, MlDsaParams, Signature, SigningKey, VerifyingKey,
};
use ml_kem::{KeyExport, MlKem1024, MlKem768};
use subtle::ConstantTimeEq;
use tinkey_core::lattice::Lattice;
use zeroize::{Zeroize, Zeroizing};

/// A ciphertext, and the secret in it.
pub type Encapsulation = (Vec<u8>, Zeroizing<Vec<u8>>);

type Verify = fn(public: &[u8], mu: &[u8], signature: &[u8]) -> Option<bool>;
type Encapsulate = fn(public: &[u8], message: &[u8; 32]) -> Option<Encapsulation>;

/// What the library does for one parameter set. Each function gives `None` for a malformed argument.
pub struct Binding {
    /// Whether bytes of the right length are a public key.
    pub is_valid: fn(public: &[u8]) -> bool,
    /// The public key of a seed, if `expanded` is that seed's expanded private key.
    pub public_of: fn(seed: &[u8], expanded: &[u8]) -> Option<Vec<u8>>,
    pub verify: Option<Verify>,
    pub encapsulate: Option<Encapsulate>,
}

/// The library does not export the trait that a generic function would need.
macro_rules! kem {
    ($set:ty) => {{
        fn decode(public: &[u8]) -> Option<ml_kem::EncapsulationKey<$set>> {
            ml_kem::EncapsulationKey::new(public.try_into().ok()?).ok()
        }

        Binding {
            is_valid: |public| decode(public).is_some(),
            public_of: |seed, expanded| {
                let key = ml_kem::DecapsulationKey::<$set>::from_seed(seed.try_into().ok()?);
                #[expect(deprecated, reason = "OpenSSL writes this form")]
                let mut own = ml_kem::ExpandedKeyEncoding::to_expanded_bytes(&key);
                is_same(&mut own, expanded).then(|| key.encapsulation_key().to_bytes().to_vec())
            },
            verify: None,
            encapsulate: Some(|public, message| {
                let (ciphertext, secret) =
                    decode(public)?.encapsulate_deterministic(message.into());
                Some((ciphertext.to_vec(), Zeroizing::new(secret.to_vec())))
            }),
        }
    }};
}

pub fn binding(lattice: Lattice) -> Binding {
    match lattice {
        Lattice::MlDsa44 => dsa::<MlDsa44>(),
        Lattice::MlDsa65 => dsa::<MlDsa65>(),
        Lattice::MlDsa87 => dsa::<MlDsa87>(),
        Lattice::MlKem768 => kem!(MlKem768),
        Lattice::MlKem1024 => kem!(MlKem1024),
    }
}

fn dsa<P: MlDsaParams>() -> Binding {
    Binding {
        is_valid: |_| true,
        public_of: |seed, expanded| {
            let key = SigningKey::<P>::from_seed(seed.try_into().ok()?);
            #[expect(deprecated, reason = "OpenSSL writes this form")]
            let mut own = key.expanded_key().to_expanded();
            is_same(&mut own, expanded).then(|| key.verifying_key().encode().to_vec())
        },
        verify: Some(|public, mu, signature| {
            let signature = Signature::<P>::try_from(signature).ok()?;
            let key = VerifyingKey::<P>::decode(public.try_into().ok()?);
            Some(key.verify_mu(mu.try_into().ok()?, &signature))
        }),
        encapsulate: None,
    }
}

/// Compares two private keys, and wipes the first.
fn is_same(own: &mut [u8], given: &[u8]) -> bool {
    let is_same = own.ct_eq(given).into();
    own.zeroize();
    is_same
}
