//! A choice of PCRs, the registers in which a TPM records how the machine was booted.

use crate::error::Error;
use std::fmt;
use std::str::FromStr;
use tss_esapi::interface_types::algorithm::HashingAlgorithm;
use tss_esapi::structures::{PcrSelectionList, PcrSlot};

/// How many PCRs a PC's TPM has.
const COUNT: u32 = 24;

/// One or more PCRs of the SHA-256 bank, written as `0,2,7` or `0+2+7`.
///
/// The default is PCR 7, which records the state of Secure Boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pcrs(u32);

impl Pcrs {
    /// Bit `i` of `mask` stands for PCR `i`.
    pub(crate) fn from_mask(mask: u32) -> Option<Self> {
        (1..1 << COUNT).contains(&mask).then_some(Self(mask))
    }

    pub(crate) fn mask(self) -> u32 {
        self.0
    }

    pub(crate) fn slots(self) -> tss_esapi::Result<Vec<PcrSlot>> {
        self.numbers().map(|number| PcrSlot::try_from(1 << number)).collect()
    }

    pub(crate) fn selection(self) -> tss_esapi::Result<PcrSelectionList> {
        PcrSelectionList::builder().with_selection(HashingAlgorithm::Sha256, &self.slots()?).build()
    }

    fn numbers(self) -> impl Iterator<Item = u32> {
        (0..COUNT).filter(move |number| self.0 >> number & 1 == 1)
    }
}

impl Default for Pcrs {
    fn default() -> Self {
        Self(1 << 7)
    }
}

impl FromStr for Pcrs {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        list.split([',', '+']).try_fold(Self(0), |pcrs, number| match number.parse::<u32>() {
            Ok(number @ 0..COUNT) => Ok(Self(pcrs.0 | 1 << number)),
            _ => Err(Error::BadPcrs),
        })
    }
}

impl fmt::Display for Pcrs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.numbers().map(|number| number.to_string()).collect::<Vec<_>>().join(","))
    }
}
