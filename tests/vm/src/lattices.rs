//! ML-DSA and ML-KEM by RustCrypto. Programs in the guest can call these too, as none needs OpenSSL.

use ml_dsa::{MlDsa44, MlDsa65, MlDsa87, MlDsaParams, Signature, VerifyingKey};
use ml_kem::{Decapsulate, DecapsulationKey, MlKem1024, MlKem768};
use tinkey_core::lattice::Lattice;

/// Whether `signature` is one of the message whose hash is `mu`.
pub fn verifies(lattice: Lattice, public: &[u8], mu: &[u8; 64], signature: &[u8]) -> bool {
    fn verifies<P: MlDsaParams>(public: &[u8], mu: &[u8; 64], signature: &[u8]) -> bool {
        let key = VerifyingKey::<P>::decode(public.try_into().unwrap());
        Signature::<P>::try_from(signature).is_ok_and(|parsed| key.verify_mu(mu.into(), &parsed))
    }
    match lattice {
        Lattice::MlDsa44 => verifies::<MlDsa44>(public, mu, signature),
        Lattice::MlDsa65 => verifies::<MlDsa65>(public, mu, signature),
        Lattice::MlDsa87 => verifies::<MlDsa87>(public, mu, signature),
        Lattice::MlKem768 | Lattice::MlKem1024 => panic!("{lattice:?} does not sign"),
    }
}

/// The shared secret, or that of the implicit rejection.
pub fn decapsulate(lattice: Lattice, seed: &[u8], ciphertext: &[u8]) -> Vec<u8> {
    let seed = seed.try_into().unwrap();
    match lattice {
        Lattice::MlKem768 => DecapsulationKey::<MlKem768>::from_seed(seed)
            .decapsulate(ciphertext.try_into().unwrap())
            .to_vec(),
        Lattice::MlKem1024 => DecapsulationKey::<MlKem1024>::from_seed(seed)
            .decapsulate(ciphertext.try_into().unwrap())
            .to_vec(),
        Lattice::MlDsa44 | Lattice::MlDsa65 | Lattice::MlDsa87 => {
            panic!("{lattice:?} does not decapsulate")
        }
    }
}
