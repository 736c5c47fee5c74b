//! PKCS#8 under a passphrase.

use crate::{Error, ImportError, Result};
use pkcs8::der::Decode;
use pkcs8::pkcs5::{self, pbes2::Kdf};
use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};

const MAX_PBKDF2_ROUNDS: u32 = 10_000_000;
/// scrypt's N * r * p: it works through 128 bytes for each.
const MAX_SCRYPT_BLOCKS: u64 = 1 << 23;

/// The PrivateKeyInfo in an EncryptedPrivateKeyInfo.
pub fn decrypt(der: &[u8], passphrase: Option<&[u8]>) -> Result<SecretDocument> {
    let info = EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| ImportError::Cipher)?;
    let affordable = match &info.encryption_algorithm.pbes2().ok_or(ImportError::Cipher)?.kdf {
        Kdf::Pbkdf2(kdf) => kdf.iteration_count <= MAX_PBKDF2_ROUNDS,
        Kdf::Scrypt(kdf) => {
            let factor = u64::from(kdf.block_size) * u64::from(kdf.parallelization);
            kdf.cost_parameter.saturating_mul(factor) <= MAX_SCRYPT_BLOCKS
        }
        _ => return Err(ImportError::Cipher.into()),
    };
    if !affordable {
        return Err(Error::KdfCost("at most 10 million rounds of PBKDF2, or 1 GiB of scrypt"));
    }
    info.decrypt(passphrase.ok_or(ImportError::PassphraseNeeded)?).map_err(|error| match error {
        pkcs8::Error::EncryptedPrivateKey(pkcs5::Error::DecryptFailed) | pkcs8::Error::Asn1(_) => {
            Error::WrongPassphrase
        }
        _ => ImportError::Cipher.into(),
    })
}
