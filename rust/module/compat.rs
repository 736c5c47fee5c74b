// SPDX-License-Identifier: MIT OR GPL-2.0

//! Makes up for what Linux 7.2's Rust lacks, so that no other file need know the kernel's series.

#[cfg(not(tinkey_linux_7_2))]
pub(crate) use linux_7_3::*;

#[cfg(tinkey_linux_7_2)]
pub(crate) use linux_7_2::*;

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use kernel::bindings;

#[cfg(not(tinkey_linux_7_2))]
mod linux_7_3 {
    use kernel::miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration};
    use kernel::prelude::*;

    pub(crate) use kernel::error::code::{ENOLINK, EOPNOTSUPP, EPROTO};
    pub(crate) use kernel::interrupt::{local_interrupt_disable, LocalInterruptDisabled};

    /// Registers a device whose open files keep the module loaded.
    pub(crate) fn register_device<T: MiscDevice>(
        options: MiscDeviceOptions,
    ) -> impl PinInit<MiscDeviceRegistration<T>, Error> {
        MiscDeviceRegistration::register(options)
    }
}

#[cfg(tinkey_linux_7_2)]
mod linux_7_2 {
    use core::num::NonZeroI32;
    use kernel::bindings::{self, file_operations, miscdevice};
    use kernel::error::to_result;
    use kernel::miscdevice::{MiscDevice, MiscDeviceOptions, MiscDeviceRegistration};
    use kernel::prelude::*;
    use kernel::sync::SetOnce;
    use kernel::types::NotThreadSafe;

    pub(crate) const ENOLINK: Error = error(bindings::ENOLINK);
    pub(crate) const EOPNOTSUPP: Error = error(bindings::EOPNOTSUPP);
    pub(crate) const EPROTO: Error = error(bindings::EPROTO);

    /// `Error::from_errno` cannot make a constant.
    const fn error(number: u32) -> Error {
        assert!(number <= bindings::MAX_ERRNO);
        let negated = NonZeroI32::new(-(number as i32)).unwrap();
        // SAFETY: An `Error` has one field, of this type, which is an error number negated.
        unsafe { core::mem::transmute::<NonZeroI32, Error>(negated) }
    }

    // These are in `ffi/shims/compat.c`.
    unsafe extern "C" {
        /// Turns this CPU's interrupts off, and counts the call.
        fn tinkey_interrupts_disable();
        /// Undoes one call of `tinkey_interrupts_disable`, which this CPU must have made.
        fn tinkey_interrupts_enable();
    }

    /// Proof that this CPU's interrupts are off. They return to their former state when the last of
    /// these drops, whichever was made first.
    pub(crate) struct LocalInterruptDisabled(NotThreadSafe);

    pub(crate) fn local_interrupt_disable() -> LocalInterruptDisabled {
        // SAFETY: `drop` undoes it, and until then the task cannot leave this CPU.
        unsafe { tinkey_interrupts_disable() };
        LocalInterruptDisabled(NotThreadSafe)
    }

    impl LocalInterruptDisabled {
        /// # Safety
        ///
        /// Interrupts are off for all of `'a`.
        pub(crate) unsafe fn assume_disabled<'a>() -> &'a Self {
            const { &Self(NotThreadSafe) }
        }
    }

    impl Drop for LocalInterruptDisabled {
        fn drop(&mut self) {
            // SAFETY: Only `local_interrupt_disable` makes a value that is ever dropped.
            unsafe { tinkey_interrupts_enable() };
        }
    }

    struct Operations(file_operations);

    // SAFETY: It points to functions and to the module, which any thread may use.
    unsafe impl Send for Operations {}
    // SAFETY: The same holds, and nothing changes it.
    unsafe impl Sync for Operations {}

    /// Registers a device whose open files keep the module loaded. Only the first call succeeds.
    ///
    /// The kernel's own registration leaves the operations without an owner, so `rmmod` would free
    /// their code under an open file. A reference of our own would not do either: `release` would
    /// have to give it up while still running the module's code.
    pub(crate) fn register_device<T: MiscDevice>(
        options: MiscDeviceOptions,
    ) -> impl PinInit<MiscDeviceRegistration<T>, Error> {
        static OWNED: SetOnce<Operations> = SetOnce::new();

        let register = move |slot: *mut MiscDeviceRegistration<T>| {
            let device = options.into_raw::<T>();
            // SAFETY: `into_raw` points to a constant.
            let operations = unsafe { *device.fops };
            let owned = Operations(file_operations { owner: super::this_module(), ..operations });
            let owned = OWNED.populate(owned).then(|| OWNED.as_ref()).flatten().ok_or(EEXIST)?;
            let slot = slot.cast::<miscdevice>();
            // SAFETY: The registration is a transparent wrapper of a `miscdevice`, and the slot is
            // ours to write.
            unsafe { slot.write(miscdevice { fops: &raw const owned.0, ..device }) };
            // SAFETY: The slot is pinned, and the registration deregisters it when it drops.
            to_result(unsafe { bindings::misc_register(slot) })
        };
        // SAFETY: On success the slot holds a registered device with the operations of `T`, which
        // is the type's invariant. On failure it holds nothing that must drop.
        unsafe { pin_init::pin_init_from_closure(register) }
    }
}

const fn this_module() -> *mut bindings::module {
    &raw mut bindings::__this_module
}

/// Declares the module's *switches*: parameters that are off unless they are given at loading.
///
/// Linux 7.2's `module!` has no boolean parameters. These use the parser of C's, on every series, so
/// that all accept the same spellings.
macro_rules! switches {
    ($($name:ident: $description:literal,)*) => {
        #[allow(non_upper_case_globals)]
        mod switches {
            use $crate::compat::{bytes, Parameter, Switch};
            $(
                pub(crate) static $name: Switch = Switch::new();

                const _: () = {
                    #[link_section = "__param"]
                    #[used(compiler)]
                    static PARAMETER: Parameter =
                        Parameter::new(kernel::c_str!(stringify!($name)), &$name);

                    const INFO: &str = concat!(
                        "parmtype=", stringify!($name), ":bool\0",
                        "parm=", stringify!($name), ":", $description, "\0",
                    );
                    #[link_section = ".modinfo"]
                    #[used(compiler)]
                    static MODINFO: [u8; INFO.len()] = bytes(INFO);
                };
            )*
        }
    };
}
pub(crate) use switches;

/// The value of a switch. The kernel writes it before the module starts, and never afterwards.
pub(crate) struct Switch(AtomicBool);

impl Switch {
    pub(crate) const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// What tells the kernel's loader of a switch.
#[repr(transparent)]
pub(crate) struct Parameter(bindings::kernel_param);

// SAFETY: Rust never reads or writes it.
unsafe impl Sync for Parameter {}

impl Parameter {
    pub(crate) const fn new(name: &'static core::ffi::CStr, switch: &'static Switch) -> Self {
        Self(bindings::kernel_param {
            name: name.to_bytes_with_nul().as_ptr().cast(),
            mod_: this_module(),
            ops: &raw const bindings::param_ops_bool,
            // This keeps it out of sysfs.
            perm: 0,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: switch.0.as_ptr().cast(),
            },
        })
    }
}

/// The first `N` bytes of `text`, for a constant.
pub(crate) const fn bytes<const N: usize>(text: &str) -> [u8; N] {
    *text.as_bytes().first_chunk().unwrap()
}

#[kernel::macros::kunit_tests(tinkey_compat)]
mod tests {
    use super::*;

    fn interrupts_are_on() -> bool {
        const INTERRUPT_FLAG: u64 = 1 << 9;
        let flags: u64;
        // SAFETY: It only reads the flags, by way of the stack.
        unsafe { core::arch::asm!("pushfq", "pop {}", out(reg) flags) };
        flags & INTERRUPT_FLAG != 0
    }

    #[test]
    fn interrupts_stay_off_until_the_last_guard_drops() {
        let (first, second) = (local_interrupt_disable(), local_interrupt_disable());
        drop(first);
        let between = interrupts_are_on();
        drop(second);
        assert!(!between && interrupts_are_on());
    }

    #[test]
    fn errors_have_the_numbers_of_the_abi() {
        use tinkey_abi::errno;
        assert_eq!(
            [ENOLINK, EOPNOTSUPP, EPROTO].map(|error| -error.to_errno()),
            [errno::ENOLINK, errno::EOPNOTSUPP, errno::EPROTO]
        );
    }
}
