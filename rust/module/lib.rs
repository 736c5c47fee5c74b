// SPDX-License-Identifier: MIT OR GPL-2.0

//! A software HSM that keeps its master key in the debug registers. See `docs/module.md`.

mod assembly;
mod backends;
mod cpu;
mod custody;
mod defences;
mod device;
mod frame;
mod guard;
mod holder;
mod nmi;
mod scratch;
mod selftest;
mod session;
mod shims;
mod slots;

use kernel::miscdevice::{MiscDeviceOptions, MiscDeviceRegistration};
use kernel::prelude::*;

module! {
    type: Tinkey,
    name: "tinkey",
    description: "Software HSM that keeps its keys out of RAM",
    license: "Dual MIT/GPL",
    params: {
        copker: bool {
            default: false,
            description: "Offer the copker backend, which stalls every CPU and resists cold boot only",
        },
    },
}

/// Fields drop from the top: the device goes first, then the key, and only then its defences.
#[pin_data]
struct Tinkey {
    #[pin]
    _device: MiscDeviceRegistration<device::Device>,
    _service: Service,
}

impl kernel::InPlaceModule for Tinkey {
    fn init(_module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _service: Service::start()?,
            _device <- MiscDeviceRegistration::register(MiscDeviceOptions { name: c"tinkey" }),
        })
    }
}

/// All that stands behind the device.
struct Service {
    _defences: defences::Defences,
    arenas: Option<backends::Arenas>,
}

impl Service {
    fn start() -> Result<Self> {
        if let Some(feature) = cpu::missing_feature() {
            pr_err!("this CPU lacks {}\n", feature);
            return Err(ENODEV);
        }
        // SAFETY: A module is initialised once, and nothing else of it has run yet.
        unsafe { custody::init() };
        let mut service = Self { _defences: defences::Defences::raise()?, arenas: None };
        selftest::run_on(backends::Choice::Register)?;
        service.arenas = Some(backends::Arenas::start(module_parameters::copker.value())?);
        pr_info!("self-test passed, locked\n");
        Ok(service)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        custody::keeper().lock();
        scratch::free_spares();
    }
}

/// The error number that the ABI gives to `error`.
fn errno(error: tinkey_core::Error) -> Error {
    Error::from_errno(-error.errno())
}
