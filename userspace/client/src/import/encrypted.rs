//! Keys under a passphrase: PKCS#8's EncryptedPrivateKeyInfo, and PEM's old `DEK-Info`.

use crate::{Error, ImportError, Result};
use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use des::TdesEde3;
use md5::{Digest, Md5};
use pkcs12::kdf::{derive_key, Pkcs12KeyType};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use pkcs8::der::{asn1::AnyRef, Decode};
use pkcs8::pkcs5::{self, pbes2::Kdf};
use pkcs8::EncryptedPrivateKeyInfoRef;
use zeroize::Zeroizing;

type Secret = Zeroizing<Vec<u8>>;
type Decrypt = fn(key: &[u8], iv: &[u8], text: &[u8]) -> Result<Secret>;

const MAX_ROUNDS: i64 = 10_000_000;
/// scrypt's N * r * p: it works through 128 bytes for each.
const MAX_SCRYPT_BLOCKS: u64 = 1 << 23;

/// For PBKDF2 and PKCS#12's own derivation.
pub fn check_rounds(rounds: impl Into<i64>) -> Result<()> {
    let affordable = (1..=MAX_ROUNDS).contains(&rounds.into());
    affordable.then_some(()).ok_or(Error::KdfCost("at most 10 million rounds of hashing"))
}

/// The PrivateKeyInfo in an EncryptedPrivateKeyInfo.
pub fn decrypt_pkcs8(der: &[u8], passphrase: Option<&[u8]>) -> Result<Secret> {
    let passphrase = passphrase.ok_or(ImportError::PassphraseNeeded);
    let info = EncryptedPrivateKeyInfo::from_der(der).map_err(|_| ImportError::Cipher)?;
    if info.encryption_algorithm.oid != pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC {
        return decrypt_pbes2(der, passphrase);
    }
    // What Windows, and OpenSSL before 3.0, put into PKCS#12 files.
    let parameters = info.encryption_algorithm.parameters.and_then(|any| any.decode_as().ok());
    let Pkcs12PbeParams { salt, iterations } = parameters.ok_or(ImportError::Cipher)?;
    check_rounds(iterations)?;
    let passphrase = bmp_string(passphrase?);
    let derive = |purpose, length| {
        derive_key::<sha1::Sha1>(&passphrase, salt.as_bytes(), purpose, iterations, length)
            .map(Zeroizing::new)
            .map_err(|_| ImportError::Cipher)
    };
    let (key, iv) = (derive(Pkcs12KeyType::EncryptionKey, 24)?, derive(Pkcs12KeyType::Iv, 8)?);
    decrypt_cbc::<TdesEde3>(&key, &iv, info.encrypted_data.as_bytes())
}

fn decrypt_pbes2(der: &[u8], passphrase: Result<&[u8], ImportError>) -> Result<Secret> {
    let info = EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| ImportError::Cipher)?;
    match &info.encryption_algorithm.pbes2().ok_or(ImportError::Cipher)?.kdf {
        Kdf::Pbkdf2(kdf) => check_rounds(kdf.iteration_count)?,
        Kdf::Scrypt(kdf) => {
            // pkcs5 would panic on zero.
            if !kdf.cost_parameter.is_power_of_two() {
                return Err(ImportError::Malformed("its scrypt cost is no power of two").into());
            }
            let factor = u64::from(kdf.block_size) * u64::from(kdf.parallelization);
            if kdf.cost_parameter.saturating_mul(factor) > MAX_SCRYPT_BLOCKS {
                return Err(Error::KdfCost("at most 1 GiB of scrypt"));
            }
        }
        _ => return Err(ImportError::Cipher.into()),
    }
    match info.decrypt(passphrase?) {
        Ok(plain) => Ok(plain.to_bytes()),
        Err(pkcs8::Error::EncryptedPrivateKey(pkcs5::Error::DecryptFailed))
        | Err(pkcs8::Error::Asn1(_)) => Err(Error::WrongPassphrase),
        Err(_) => Err(ImportError::Cipher.into()),
    }
}

/// A passphrase as PKCS#12's derivation takes it: big-endian UTF-16 with a terminator.
pub fn bmp_string(passphrase: &[u8]) -> Secret {
    let text = String::from_utf8_lossy(passphrase);
    Zeroizing::new(text.encode_utf16().chain([0]).flat_map(u16::to_be_bytes).collect())
}

/// The contents of a PEM block whose `DEK-Info` header is `CIPHER,IV`.
pub fn decrypt_pem(header: &str, contents: &[u8], passphrase: Option<&[u8]>) -> Result<Secret> {
    let malformed = ImportError::Malformed("its DEK-Info line is wrong");
    let (cipher, iv) = header.trim().split_once(',').ok_or(malformed.clone())?;
    let (key_len, decrypt): (_, Decrypt) = match cipher {
        "AES-128-CBC" => (16, decrypt_cbc::<Aes128>),
        "AES-192-CBC" => (24, decrypt_cbc::<Aes192>),
        "AES-256-CBC" => (32, decrypt_cbc::<Aes256>),
        "DES-EDE3-CBC" => (24, decrypt_cbc::<TdesEde3>),
        _ => return Err(ImportError::Cipher.into()),
    };
    let iv = base16ct::mixed::decode_vec(iv).unwrap_or_default();
    let salt = iv.get(..8).ok_or(malformed)?;
    let passphrase = passphrase.ok_or(ImportError::PassphraseNeeded)?;

    // OpenSSL's EVP_BytesToKey, with MD5 and one round.
    let block = |last: &[u8]| {
        Md5::new_with_prefix(last).chain_update(passphrase).chain_update(salt).finalize()
    };
    let first = block(&[]);
    let key = Zeroizing::new([first, block(&first)].concat());
    decrypt(&key[..key_len], &iv, contents)
}

/// A wrong key shows in the padding or else, one time in 256, in that the result is not DER.
fn decrypt_cbc<C: BlockCipherDecrypt + KeyInit>(
    key: &[u8],
    iv: &[u8],
    text: &[u8],
) -> Result<Secret> {
    let cipher = cbc::Decryptor::<C>::new_from_slices(key, iv).ok();
    let cipher = cipher
        .filter(|_| text.len().is_multiple_of(iv.len()))
        .ok_or(ImportError::Malformed("its IV or its ciphertext has the wrong length"))?;
    let mut buffer = Zeroizing::new(text.to_vec());
    match cipher.decrypt_padded::<Pkcs7>(&mut buffer) {
        Ok(plain) if Vec::<AnyRef<'_>>::from_der(plain).is_ok() => Ok(Zeroizing::new(plain.into())),
        _ => Err(Error::WrongPassphrase),
    }
}
