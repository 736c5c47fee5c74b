// SPDX-License-Identifier: MIT OR GPL-2.0

//! Limits the memory that callers can make the module take, and charges it to them.
//!
//! Memory is taken from the user's share, and then from the module's. A request that finds either
//! used up waits until earlier ones have ended. Each [`Purpose`] has shares of its own, so that long
//! messages never hold up other requests.

use crate::shims;
use crate::wipe::wipe_in_pieces;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use tinkey_abi::MAX_MESSAGE;

/// What memory is for. A request takes memory for each at most once, and in this order. So no two
/// requests can wait for each other.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Message,
    Scratch,
    Annex,
}

impl Purpose {
    fn user_limit(self) -> usize {
        match self {
            Self::Scratch | Self::Annex => 8 << 20,
            Self::Message => MAX_MESSAGE,
        }
    }

    /// One user can never take more than half.
    fn module_limit(self) -> usize {
        (2 * self.user_limit()).max(shims::tinkey_total_ram() / 32)
    }
}

/// The bytes that are in use for each purpose.
#[derive(Default)]
struct Shares([AtomicUsize; 3]);

impl Shares {
    /// Sleeps until `bytes` more fit under `limit`. A fatal signal ends the wait.
    fn take(&self, purpose: Purpose, bytes: usize, limit: usize) -> Result {
        let (used, most) = (&self.0[purpose as usize], limit.checked_sub(bytes).ok_or(ENOMEM)?);
        while used.fetch_update(Relaxed, Relaxed, |now| (now <= most).then(|| now + bytes)).is_err()
        {
            // SAFETY: The counter outlives the call, and is only read.
            if !unsafe { shims::tinkey_wait_until_at_most(used.as_ptr(), most) } {
                return Err(EINTR);
            }
        }
        Ok(())
    }

    fn give_back(&self, purpose: Purpose, bytes: usize) {
        let used = &self.0[purpose as usize];
        used.fetch_sub(bytes, Relaxed);
        shims::tinkey_wake_waiters(used.as_ptr());
    }
}

/// A user who has requests that hold memory, or that wait for some.
struct Account {
    user: u64,
    charges: usize,
    shares: Arc<Shares>,
}

#[pin_data]
pub(crate) struct Budget {
    #[pin]
    accounts: Mutex<KVec<Account>>,
    module: Shares,
}

impl Budget {
    pub(crate) fn new() -> Result<Pin<KBox<Self>>> {
        let budget =
            pin_init!(Self { accounts <- new_mutex!(KVec::new()), module: Shares::default() });
        KBox::pin_init(budget, GFP_KERNEL)
    }

    /// Allocates `len` zeroed bytes at the expense of the current task. Sleeps.
    pub(crate) fn allocate(&self, purpose: Purpose, len: usize) -> Result<Memory<'_>> {
        let charge =
            self.charge(shims::tinkey_caller_account(), purpose, shims::tinkey_footprint(len))?;
        // SAFETY: `Memory` frees it, and is not `Send`.
        let start = NonNull::new(unsafe { shims::tinkey_caller_alloc(len) }).ok_or(ENOMEM)?;
        Ok(Memory { bytes: NonNull::slice_from_raw_parts(start.cast(), len), charge })
    }

    fn charge(&self, user: u64, purpose: Purpose, bytes: usize) -> Result<Charge<'_>> {
        let shares = self.open_account(user)?;
        let mut charge = Charge { budget: self, user, shares, purpose, to_user: 0, to_module: 0 };
        charge.shares.take(purpose, bytes, purpose.user_limit())?;
        charge.to_user = bytes;
        self.module.take(purpose, bytes, purpose.module_limit())?;
        charge.to_module = bytes;
        Ok(charge)
    }

    fn open_account(&self, user: u64) -> Result<Arc<Shares>> {
        let mut accounts = self.accounts.lock();
        if let Some(account) = accounts.iter_mut().find(|account| account.user == user) {
            account.charges += 1;
            return Ok(account.shares.clone());
        }
        let shares = Arc::new(Shares::default(), GFP_KERNEL)?;
        accounts.push(Account { user, charges: 1, shares: shares.clone() }, GFP_KERNEL)?;
        Ok(shares)
    }
}

/// What one request has taken so far, and gives back when this drops.
struct Charge<'a> {
    budget: &'a Budget,
    user: u64,
    shares: Arc<Shares>,
    purpose: Purpose,
    to_user: usize,
    to_module: usize,
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.budget.module.give_back(self.purpose, self.to_module);
        self.shares.give_back(self.purpose, self.to_user);
        self.budget.accounts.lock().retain(|account| {
            account.charges -= usize::from(account.user == self.user);
            account.charges > 0
        });
    }
}

/// Bytes that count towards the caller's control group and resident memory, until this drops.
pub(crate) struct Memory<'a> {
    bytes: NonNull<[u8]>,
    charge: Charge<'a>,
}

impl Memory<'_> {
    /// They are aligned to a page, if there are more of them than fit in two.
    pub(crate) fn as_ptr(&self) -> NonNull<[u8]> {
        self.bytes
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: They are initialised, and this value owns them.
        unsafe { self.bytes.as_mut() }
    }
}

impl Drop for Memory<'_> {
    fn drop(&mut self) {
        match self.charge.purpose {
            // A message may be a plaintext, or its result a derived key. An annex may hold a shared secret.
            Purpose::Message | Purpose::Annex => wipe_in_pieces(self.bytes()),
            // Its lease has wiped it.
            Purpose::Scratch => (),
        }
        // SAFETY: This task allocated so many bytes there, and they are freed only here.
        unsafe { shims::tinkey_caller_free(self.bytes.as_ptr().cast(), self.bytes.len()) };
    }
}

#[kunit_tests(tinkey_budget)]
mod tests {
    use super::*;

    #[test]
    fn users_and_purposes_have_shares_of_their_own_and_give_them_back() -> Result {
        let budget = Budget::new()?;
        let used = || budget.module.0.each_ref().map(|used| used.load(Relaxed));
        let charges = [
            budget.charge(1, Purpose::Message, MAX_MESSAGE)?,
            budget.charge(2, Purpose::Message, MAX_MESSAGE)?,
            budget.charge(1, Purpose::Scratch, 5)?,
            budget.charge(1, Purpose::Annex, 8 << 20)?,
        ];
        let during = (used(), budget.accounts.lock().len());
        drop(charges);
        let afterwards = (used(), budget.accounts.lock().len());
        assert_eq!((during, afterwards), (([2 * MAX_MESSAGE, 5, 8 << 20], 2), ([0; 3], 0)));
        Ok(())
    }

    #[test]
    fn what_could_never_fit_fails_at_once() -> Result {
        let budget = Budget::new()?;
        assert_eq!(budget.charge(1, Purpose::Message, MAX_MESSAGE + 1).err(), Some(ENOMEM));
        let accounts = budget.accounts.lock().len();
        assert_eq!(accounts, 0);
        Ok(())
    }
}
