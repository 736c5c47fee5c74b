//! Points on P-256, between SEC 1's uncompressed form and the TPM's.

use crate::error::{failed, Error};
use tss_esapi::structures::EccPoint;

const UNCOMPRESSED: u8 = 4;

/// Leaves it to the TPM to check that the point is on the curve.
pub fn to_tpm(point: &[u8; 65]) -> Result<EccPoint, Error> {
    let [UNCOMPRESSED, coordinates @ ..] = point else { return Err(Error::BadPoint) };
    let (x, y) = coordinates.split_at(32);
    Ok(EccPoint::new(x.try_into().map_err(failed)?, y.try_into().map_err(failed)?))
}

pub fn from_tpm(point: &EccPoint) -> Result<[u8; 65], Error> {
    let mut bytes = [UNCOMPRESSED; 65];
    bytes[1..33].copy_from_slice(&coordinate(point.x())?);
    bytes[33..].copy_from_slice(&coordinate(point.y())?);
    Ok(bytes)
}

/// Puts back the leading zeros that a TPM may leave out.
pub fn coordinate(number: &[u8]) -> Result<[u8; 32], Error> {
    let mut padded = [0; 32];
    let zeros = padded.len().checked_sub(number.len());
    let zeros = zeros.ok_or_else(|| Error::Failed("its point is not on P-256".into()))?;
    padded[zeros..].copy_from_slice(number);
    Ok(padded)
}
