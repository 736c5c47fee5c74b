//! Keys from their bare numbers, as PKCS#11 gives them. Numbers are big-endian, of any width.

use crate::{curve, rsa, Error, ImportError, KeyType, PrivateKey, PublicKey, Result};
use pkcs8::der::{asn1::AnyRef, Decode};
use pkcs8::AlgorithmIdentifierRef;
use tinkey_core::key::{Algorithm, Public};
use tinkey_core::rsa::MAX_PUBLIC_LEN;
use zeroize::Zeroizing;

impl PublicKey {
    /// An RSA key of 1024 to 4096 bits.
    pub fn from_rsa(modulus: &[u8], exponent: &[u8]) -> Result<Self> {
        Ok(Self::new(Public::RsaCrt(rsa_public(&mut [0; MAX_PUBLIC_LEN], modulus, exponent)?)))
    }
}

impl PrivateKey {
    /// The algorithm and size.
    pub fn key_type(&self) -> KeyType {
        self.key_type
    }

    /// An RSA key. Without `crt`, which is p, q and qinv, it works but is slower.
    pub fn from_rsa(
        modulus: &[u8],
        exponent: &[u8],
        private_exponent: &[u8],
        crt: Option<[&[u8]; 3]>,
    ) -> Result<Self> {
        if let Some([p, q, qinv]) = crt {
            let parts = [modulus, exponent, private_exponent, p, q, qinv].map(trim);
            return Ok(crate::scrubbed(|| rsa::private::from_parts(parts))?);
        }
        let buffer = &mut [0; MAX_PUBLIC_LEN];
        let (public, digits) = (rsa_public(buffer, modulus, exponent)?, trim(private_exponent));
        if digits.len() > public.modulus().len() {
            return Err(ImportError::Inconsistent("its private exponent is too long").into());
        }
        let mut private = Zeroizing::new(vec![0; public.modulus_width()]);
        private.iter_mut().zip(digits.iter().rev()).for_each(|(to, from)| *to = *from);
        let key_type = KeyType::Rsa { bits: public.bits() };
        Ok(Self::new(key_type, [&[Algorithm::RsaPlain as u8], public.as_bytes()].concat(), private))
    }

    /// A key on a curve, from its scalar, or from the 32 bytes of a 25519 key.
    pub fn from_scalar(key_type: KeyType, secret: &[u8]) -> Result<Self> {
        let curve = key_type.kind().curve().ok_or(key_type.cannot("be made from a scalar"))?;
        crate::scrubbed(|| curve::private::new(curve, secret, None))
    }
}

impl KeyType {
    /// The curve that SEC 1's ECParameters name or spell out.
    #[doc(hidden)]
    pub fn of_ec_parameters(der: &[u8]) -> Option<Self> {
        let parameters = Some(AnyRef::from_der(der).ok()?);
        curve::identify(&AlgorithmIdentifierRef { oid: curve::EC, parameters }).ok().map(Self::on)
    }
}

fn rsa_public<'a>(
    buffer: &'a mut [u8],
    modulus: &[u8],
    exponent: &[u8],
) -> Result<tinkey_core::rsa::PublicKey<'a>> {
    let key = tinkey_core::rsa::PublicKey::encode(buffer, trim(modulus), trim(exponent));
    key.or(Err(Error::PublicKey("it is no RSA key of 1024 to 4096 bits")))
}

fn trim(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|&&byte| byte == 0).count()..]
}
