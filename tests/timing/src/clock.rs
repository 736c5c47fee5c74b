//! The CPU's time-stamp counter.

use std::arch::asm;
use std::time::{Duration, Instant};

/// Runs `work`, and returns how many ticks it took.
#[inline(always)]
pub fn time<T>(work: impl FnOnce() -> T) -> (i64, T) {
    // Stores that are still under way would otherwise end inside the measurement.
    // SAFETY: a fence changes no register and no memory.
    unsafe { asm!("mfence", options(nostack, preserves_flags)) };
    let start = now();
    let result = work();
    (now() - start, result)
}

/// Neither the compiler nor the CPU moves work across this.
#[inline(always)]
fn now() -> i64 {
    let (low, high): (u32, u32);
    // SAFETY: these instructions write only the two registers that are named.
    unsafe {
        asm!("lfence", "rdtsc", "lfence", out("eax") low, out("edx") high, options(nostack));
    }
    i64::from(high) << 32 | i64::from(low)
}

/// Measures the length of a tick.
pub fn nanoseconds_per_tick() -> f64 {
    let start = Instant::now();
    let (ticks, ()) = time(|| std::thread::sleep(Duration::from_millis(200)));
    start.elapsed().as_nanos() as f64 / ticks as f64
}
