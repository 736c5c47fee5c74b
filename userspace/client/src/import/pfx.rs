//! PKCS#12 files (RFC 7292). Their encrypted sections hold the certificates, and stay unopened.

use super::encrypted::{bmp_string, check_rounds, decrypt_pkcs8};
use crate::{Error, ImportError, Result};
use hmac::{KeyInit, Mac, SimpleHmac};
use pkcs12::kdf::{derive_key, Pkcs12KeyType};
use pkcs12::{pfx::Pfx, AuthenticatedSafe, MacData};
use pkcs12::{safe_bag::SafeBag, PKCS_12_KEY_BAG_OID, PKCS_12_PKCS8_KEY_BAG_OID};
use pkcs8::der::{self, asn1::AnyRef, Decode};
use sha2::digest::const_oid::db::{rfc5911::ID_DATA, rfc5912 as oids};
use sha2::digest::{common::BlockSizeUser, Digest, FixedOutputReset};
use zeroize::Zeroizing;

/// The PrivateKeyInfo of the file's one key. The empty passphrase needs no asking.
pub fn private_key(der: &[u8], passphrase: Option<&[u8]>) -> Result<Zeroizing<Vec<u8>>> {
    match open(der, passphrase.unwrap_or_default()) {
        Err(Error::WrongPassphrase) if passphrase.is_none() => {
            Err(ImportError::PassphraseNeeded.into())
        }
        other => other,
    }
}

fn open(der: &[u8], passphrase: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    let malformed = |_| ImportError::Malformed("it is not valid PKCS#12");
    let pfx = Pfx::from_der(der).map_err(malformed)?;
    pfx.mac_data.iter().try_for_each(|mac| check_rounds(mac.iterations))?;
    let contents = pfx.auth_safe.content.value();
    let bags = key_bags(contents).map_err(malformed)?;
    let bag = match &bags[..] {
        [bag] => bag,
        [] => return Err(ImportError::NotPrivate("certificates or other PKCS#12 data").into()),
        _ => return Err(ImportError::SeveralKeys(bags.len()).into()),
    };
    let value = AnyRef::from_der(&bag.bag_value).map_err(malformed)?.value();
    // Once the passphrase has opened the key, it is not to blame for a wrong MAC.
    let (key, mismatch) = if bag.bag_id == PKCS_12_KEY_BAG_OID {
        (Zeroizing::new(value.into()), Error::WrongPassphrase)
    } else {
        (decrypt_pkcs8(value, Some(passphrase))?, ImportError::Malformed("its MAC is wrong").into())
    };
    match pfx.mac_data {
        Some(mac) if !is_authentic(&mac, passphrase, contents)? => Err(mismatch),
        _ => Ok(key),
    }
}

fn key_bags(contents: &[u8]) -> der::Result<Vec<SafeBag>> {
    let mut bags = Vec::new();
    for section in AuthenticatedSafe::from_der(contents)? {
        if section.content_type == ID_DATA {
            bags.extend(Vec::<SafeBag>::from_der(section.content.value())?);
        }
    }
    bags.retain(|bag| [PKCS_12_KEY_BAG_OID, PKCS_12_PKCS8_KEY_BAG_OID].contains(&bag.bag_id));
    Ok(bags)
}

fn is_authentic(data: &MacData, passphrase: &[u8], contents: &[u8]) -> Result<bool> {
    let verify = match data.mac.algorithm.oid {
        oids::ID_SHA_1 => verify::<sha1::Sha1>,
        oids::ID_SHA_256 => verify::<sha2::Sha256>,
        oids::ID_SHA_384 => verify::<sha2::Sha384>,
        oids::ID_SHA_512 => verify::<sha2::Sha512>,
        _ => {
            let form = "a PKCS#12 file with this kind of MAC";
            return Err(ImportError::Form { form, fix: "openssl pkcs12 -nocerts" }.into());
        }
    };
    Ok(verify(data, &bmp_string(passphrase), contents).is_some())
}

fn verify<D>(data: &MacData, passphrase: &[u8], contents: &[u8]) -> Option<()>
where
    D: Digest + FixedOutputReset + BlockSizeUser,
{
    let (salt, length) = (data.mac_salt.as_bytes(), <D as Digest>::output_size());
    let key = derive_key::<D>(passphrase, salt, Pkcs12KeyType::Mac, data.iterations, length);
    let mac = SimpleHmac::<D>::new_from_slice(&Zeroizing::new(key.ok()?)).ok()?;
    mac.chain_update(contents).verify_slice(data.mac.digest.as_bytes()).ok()
}
