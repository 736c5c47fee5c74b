//! Assembles forms of instructions, and runs them on this CPU.

use crate::assembler::assemble;
use object::{Object, ObjectSection};
use std::mem::offset_of;
use std::{ptr, slice};
use tinkey_leakcheck::CpuidFeature::{AVX512BW, AVX512F};
use tinkey_leakcheck::{Cpuid, Snippet, State};

/// How many bytes each form is given, with the `ret` that follows it.
const STRIDE: usize = 32;

/// Whether this CPU has ZMM0-31 and mask registers of 64 bits.
pub fn has_avx512() -> bool {
    Cpuid::of_this_cpu().contains(Cpuid::BASELINE.with(&[AVX512F, AVX512BW]))
}

/// A function of a `State<u64>` and of a form's address. It loads all the registers that this CPU
/// has from the state, calls the form, and stores them back.
fn driver() -> String {
    let vector = |n: usize| match has_avx512() {
        true => ("vmovdqu64", format!("zmm{n}"), offset_of!(State<u64>, vectors) + 64 * n),
        false => ("vmovdqu", format!("ymm{n}"), offset_of!(State<u64>, vectors) + 64 * n),
    };
    let mask = |n: usize| ("kmovq", format!("k{n}"), offset_of!(State<u64>, masks) + 8 * n);
    let general = |n: usize| {
        ("mov", ["rax", "rcx", "rdx"][n].into(), offset_of!(State<u64>, general) + 8 * n)
    };
    let (vectors, masks) = if has_avx512() { (32, 8) } else { (16, 0) };
    let all = (0..vectors).map(vector).chain((0..masks).map(mask)).chain((0..3).map(general));
    let (loads, stores): (String, String) = all
        .map(|(mov, name, at)| {
            (format!("{mov} {name}, [rdi + {at}]\n"), format!("{mov} [rdi + {at}], {name}\n"))
        })
        .unzip();
    let middle = (offset_of!(State<u64>, memory) + offset_of!(State<u64>, masks)) / 2;
    format!("mov r8, rsi; lea rsi, [rdi + {middle}]\n{loads}call r8\n{stores}vzeroupper; ret")
}

/// Executable memory that holds some forms, and the driver after them.
pub struct Assembled {
    start: *mut u8,
    len: usize,
    count: usize,
}

impl Assembled {
    pub fn new(forms: &[String]) -> Self {
        let placed = forms.iter().enumerate();
        let body: String = placed
            .map(|(index, form)| format!("{form}; ret; .org {}\n", STRIDE * (index + 1)))
            .collect();
        let file = assemble(&format!(".intel_syntax noprefix\n{body}{}", driver()));
        let file = object::File::parse(&file[..]).unwrap();
        let text = file.section_by_name(".text").unwrap().data().unwrap();
        let (len, flags) = (text.len(), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: The mapping is new, so nothing else uses it, and it has room for the text.
        let start = unsafe {
            let start = libc::mmap(ptr::null_mut(), len, libc::PROT_WRITE, flags, -1, 0);
            assert_ne!(start, libc::MAP_FAILED);
            ptr::copy_nonoverlapping(text.as_ptr(), start.cast(), len);
            assert_eq!(libc::mprotect(start, len, libc::PROT_READ | libc::PROT_EXEC), 0);
            start
        };
        Self { start: start.cast(), len, count: forms.len() }
    }

    /// The code from form `index` on.
    fn code(&self, index: usize) -> &[u8] {
        // SAFETY: The mapping is readable, never changes, and lasts as long as `self`.
        &(unsafe { slice::from_raw_parts(self.start, self.len) })[STRIDE * index..]
    }

    /// Form `index`, for the emulator.
    pub fn snippet(&self, index: usize) -> Snippet {
        Snippet::new(self.code(index))
    }

    /// Runs form `index` on this CPU.
    ///
    /// # Safety
    ///
    /// This CPU has the form's features, and the form writes nothing but what a `State` holds.
    pub unsafe fn run(&self, index: usize, state: &mut State<u64>) {
        type Driver = extern "sysv64" fn(*mut State<u64>, *const u8);
        // SAFETY: The driver lies there, has this type, and changes no callee-saved register.
        let driver =
            unsafe { std::mem::transmute::<*const u8, Driver>(self.code(self.count).as_ptr()) };
        driver(state, self.code(index).as_ptr());
    }
}

impl Drop for Assembled {
    fn drop(&mut self) {
        // SAFETY: `new` made this mapping, and no borrow of it is left.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}
