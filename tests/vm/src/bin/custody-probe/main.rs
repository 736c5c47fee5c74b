//! Runs in the guest for the custody tests. It speaks the raw ABI, with the self-test's public key.
//!
//! Each argument is an action. It prints one line for each: `ok`, a value, or `errno N`.

mod debugger;
mod kvm;
mod system;

use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;
use std::{env, io, thread};
use system::{check, Child};
use tinkey_abi::{self as abi, operation};
use tinkey_vm::device::{self, address, Device};

const MASTER_KEY: &[u8; 32] = include_bytes!("../../../../../rust/module/vector/master-key.bin");
const VAULT: &[u8; 16] = include_bytes!("../../../../../rust/module/vector/vault.bin");
const WRAPPED_KEY: &[u8] = include_bytes!("../../../../../rust/module/vector/wrapped-key.bin");
const INPUT: &[u8] = include_bytes!("../../../../../rust/module/vector/input.bin");
const OUTPUT: &[u8] = include_bytes!("../../../../../rust/module/vector/output.bin");

fn main() {
    for action in env::args().skip(1) {
        match perform(&action) {
            Ok(line) => println!("{line}"),
            Err(error) => println!("errno {}", error.raw_os_error().expect("a system error")),
        }
    }
}

fn perform(action: &str) -> io::Result<String> {
    let (verb, argument) = action.split_once('=').unwrap_or((action, ""));
    match verb {
        "unlock" => unlock(MASTER_KEY)?,
        "unlock-with-wrong-key" => unlock(&[0; 32])?,
        "lock" => ioctl(abi::IOC_LOCK, &mut ()).map(drop)?,
        "sign" => sign()?,
        "sign-while-exists" => sign_while(|| Ok(Path::new(argument).exists()))?,
        "sign-until-abandoned" => {
            let goal = status()?.abandoned_slices + argument.parse::<u64>().unwrap();
            sign_while(|| Ok(status()?.abandoned_slices < goal))?
        }
        "generate-forever" => loop {
            generate(&AtomicU32::new(0))?;
        },
        "sign-long" => sign_long(argument, |_| ())?,
        "sign-long-with-a-damaged-key" => sign_long(argument, |key| *key.last_mut().unwrap() ^= 1)?,
        "rewrap" => rewrap()?,
        "kvm" => kvm::run_a_guest()?,
        "perf-breakpoint" => debugger::perf_breakpoint()?,
        "ptrace-breakpoint" => debugger::ptrace_breakpoint()?,
        "grab-a-breakpoint" => debugger::grab_a_breakpoint(argument)?,
        "hold" => debugger::hold(std::process::id() as i32, argument)?,
        "ptrace-peek" => return debugger::ptrace_peek(),
        "signal-a-generation" => return signal_a_generation(),
        "affinity" => return affinity(),
        "unlocked" => return Ok(status()?.unlocked.to_string()),
        "protections" => return Ok(status()?.protections.to_string()),
        "abandoned" => return Ok(status()?.abandoned_slices.to_string()),
        "bearers" => return status().map(|s| format!("{} of {}", s.cpus_with_key, s.cpus_online)),
        _ => panic!("unknown action {action}"),
    }
    Ok("ok".into())
}

fn ioctl<T>(command: u32, argument: &mut T) -> io::Result<usize> {
    // SAFETY: Each caller passes the command's own structure, with addresses of live buffers.
    unsafe { Device::open().ioctl(command, address(&raw mut *argument)) }
        .map_err(io::Error::from_raw_os_error)
}

fn status() -> io::Result<abi::Status> {
    let mut status = abi::Status { version: abi::VERSION, ..Default::default() };
    ioctl(abi::IOC_STATUS, &mut status).map(|_| status)
}

fn unlock(key: &[u8; 32]) -> io::Result<()> {
    let master_key = address(key);
    let mut unlock = abi::Unlock { version: abi::VERSION, reserved: 0, master_key, vault: *VAULT };
    ioctl(abi::IOC_UNLOCK, &mut unlock).map(drop)
}

fn request(operation: u32, key: &[u8], input: &[u8], progress: &AtomicU32) -> io::Result<Vec<u8>> {
    let mut output = vec![0; abi::MAX_OUTPUT];
    let mut request = device::request(operation, key, input, &mut output);
    request.progress = address(progress);
    let length = ioctl(abi::IOC_REQUEST, &mut request)
        .inspect_err(|_| assert_eq!(output, [0; abi::MAX_OUTPUT], "a failure wrote output"))?;
    output.truncate(length);
    Ok(output)
}

fn sign() -> io::Result<()> {
    let signature = request(operation::RSA_PRIVATE, WRAPPED_KEY, INPUT, &AtomicU32::new(0))?;
    assert_eq!(signature, OUTPUT, "a wrong signature");
    Ok(())
}

fn generate(progress: &AtomicU32) -> io::Result<()> {
    request(operation::GENERATE, &[1], &4096_u16.to_le_bytes(), progress).map(drop)
}

/// For `BYTESxTHREADS`, has so many threads sign so many zeros with a new Ed25519 key, after `change`.
/// Nothing writes to the zeros, so they take no memory in this process.
fn sign_long(sizes: &str, change: fn(&mut Vec<u8>)) -> io::Result<()> {
    const ED25519: u8 = tinkey_core::key::Algorithm::Ed25519 as u8;
    let (bytes, threads) = sizes.split_once('x').unwrap();
    let (message, progress) = (&vec![0; bytes.parse().unwrap()], &AtomicU32::new(0));
    let mut key = request(operation::GENERATE, &[ED25519], &[], progress)?;
    change(&mut key);
    let sign = || request(operation::EDDSA_SIGN, &key, message, progress);
    let signatures = thread::scope(|scope| {
        let threads: Vec<_> =
            (0..threads.parse().unwrap()).map(|_: u32| scope.spawn(sign)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect::<io::Result<Vec<_>>>()
    })?;
    assert!(signatures
        .iter()
        .all(|signature| signature.len() == 64 && *signature == signatures[0]));
    Ok(())
}

fn rewrap() -> io::Result<()> {
    let mut output = [0; abi::MAX_OUTPUT];
    let mut rewrap = device::rewrap(WRAPPED_KEY, [MASTER_KEY; 2], *VAULT, &mut output);
    ioctl(abi::IOC_REWRAP, &mut rewrap).map(drop)
}

/// Signs at least once.
fn sign_while(condition: impl Fn() -> io::Result<bool>) -> io::Result<()> {
    sign()?;
    while condition()? {
        sign()?;
    }
    Ok(())
}

fn affinity() -> io::Result<String> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    Ok(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t")).unwrap().into())
}

/// Has a child generate a key, and sends it a signal that it handles, then a fatal one. Returns how
/// many candidates were tested after the fatal one. Starts over if the key was ready too soon.
fn signal_a_generation() -> io::Result<String> {
    const FINISHED: u32 = u32::MAX;
    extern "C" fn handler(_: libc::c_int) {}
    // SAFETY: The handler does nothing. The mapping is new, zeroed, aligned and never removed.
    let progress = unsafe {
        libc::signal(libc::SIGUSR1, handler as *const () as libc::sighandler_t);
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
        let page = check(libc::mmap(null_mut(), 4, access, flags, -1, 0) as i64)?;
        AtomicU32::from_ptr(page as *mut u32)
    };
    let advance = |by| {
        let goal = progress.load(SeqCst).saturating_add(by);
        while progress.load(SeqCst) < goal {
            thread::sleep(Duration::from_millis(5));
        }
    };
    let child = Child::fork(|| {
        if let Err(error) = generate(progress) {
            println!("ended early: {error}");
            // SAFETY: Neither call takes a pointer.
            unsafe { libc::kill(libc::getppid(), libc::SIGKILL) };
        }
        progress.store(FINISHED, SeqCst);
    })?;
    advance(1);
    child.signal(libc::SIGUSR1);
    advance(3);
    child.signal(libc::SIGKILL);
    let at_the_kill = progress.load(SeqCst);
    drop(child);
    match progress.load(SeqCst) {
        FINISHED => signal_a_generation(),
        at_the_end => Ok((at_the_end - at_the_kill).to_string()),
    }
}
