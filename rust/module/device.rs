// SPDX-License-Identifier: MIT OR GPL-2.0

//! Registers `/dev/tinkey`, passes its ioctls on, and answers those that only ask.

use crate::arguments::{read, require, require_admin, require_version, write};
use crate::audit::Event;
use crate::service::Service;
use crate::watch::Watch;
use crate::{breakpoints, compat, control, features, requests};
use kernel::fs::File;
use kernel::miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration};
use kernel::sync::{Arc, ArcBorrow};
use kernel::{container_of, prelude::*};
use tinkey_abi as abi;

/// The device, together with the service that it offers.
#[pin_data(PinnedDrop)]
pub(crate) struct Registration {
    /// This comes first, so that the device is gone before the service drops.
    #[pin]
    device: MiscDeviceRegistration<Device>,
    /// The service may outlive the module's code, and the timer must not.
    watch: Watch,
    service: Arc<Service>,
}

impl Registration {
    pub(crate) fn new(service: Arc<Service>, heals: bool) -> impl PinInit<Self, Error> {
        // The device can be opened as soon as it is registered, so the service is stored first.
        try_pin_init!(Self {
            service,
            watch: Watch::start(heals)?,
            device <- compat::register_device(MiscDeviceOptions { name: c"tinkey" }),
        })
    }
}

/// A forced unload leaves files open, and those keep the service from dropping. The master key must
/// go all the same.
#[pinned_drop]
impl PinnedDrop for Registration {
    fn drop(self: Pin<&mut Self>) {
        let was_unlocked = self.service.custodian().tenure().is_some();
        self.service.custodian().keeper().lock();
        was_unlocked.then(Event::record_own_lock);
    }
}

/// The operations on the device. The type is private, so only a [`Registration`] can register it.
struct Device;

#[vtable]
impl MiscDevice for Device {
    /// Every open file keeps the service alive.
    type Ptr = Arc<Service>;

    fn open(_: &File, device: &MiscDeviceRegistration<Self>) -> Result<Arc<Service>> {
        let field = core::ptr::from_ref(device).cast_mut();
        // SAFETY: Every registration of `Device` is the field of a `Registration`, whose `service`
        // is valid and unchanged for as long as the device is registered.
        let service = unsafe { &(*container_of!(field, Registration, device)).service };
        Ok(service.clone())
    }

    fn ioctl(
        service: ArcBorrow<'_, Service>,
        _: &File,
        command: u32,
        argument: usize,
    ) -> Result<isize> {
        let argument = argument as u64;
        match command {
            abi::IOC_STATUS => status(&service, argument).map(|()| 0),
            abi::IOC_UNLOCK => control::unlock(&service, argument).map(|()| 0),
            abi::IOC_UNLOCK_STORE => control::unlock_store(&service, argument).map(|()| 0),
            abi::IOC_CHALLENGE => control::challenge(&service, argument).map(|()| 0),
            abi::IOC_ANSWER => control::answer(&service, argument).map(|()| 0),
            abi::IOC_LOCK => control::lock(&service).map(|()| 0),
            abi::IOC_REVOKE => control::revoke(&service, argument).map(|()| 0),
            abi::IOC_COUNTERS => counters(&service, argument).map(|()| 0),
            abi::IOC_REQUEST => {
                requests::request(&service, argument, None).map(|length| length as isize)
            }
            abi::IOC_REWRAP => requests::rewrap(&service, argument).map(|length| length as isize),
            abi::IOC_CPU_PATH => Ok(features::in_use().number() as isize),
            abi::IOC_BREAKPOINT_USER => breakpoint_user(argument as usize),
            abi::IOC_OBSERVE => requests::observe(&service, argument).map(|length| length as isize),
            _ => Err(ENOTTY),
        }
    }
}

fn status(service: &Service, address: u64) -> Result {
    let asked: abi::Status = read(address)?;
    require_version(asked.version)?;
    require(asked.reserved == [0], EINVAL)?;
    require((asked.obstacles, asked.tsx_aborts, asked.tsx_commits) == Default::default(), EINVAL)?;
    write(address, service.status())
}

fn counters(service: &Service, address: u64) -> Result {
    let asked: abi::Counters = read(address)?;
    require_version(asked.version)?;
    require(asked == abi::Counters { version: asked.version, ..Default::default() }, EINVAL)?;
    let revoked_keys = service.revoked().count() as u64;
    write(address, abi::Counters { revoked_keys, ..service.ledger().counters() })
}

fn breakpoint_user(from: usize) -> Result<isize> {
    require_admin()?;
    Ok(breakpoints::next_user(from).unwrap_or(0) as isize)
}
