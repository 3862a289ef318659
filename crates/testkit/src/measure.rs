//! What the benchmarks measure with.

use std::time::{Duration, Instant};

use crate::Running;

pub fn timed(action: impl FnOnce()) -> Duration {
    let start = Instant::now();
    action();
    start.elapsed()
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

/// The median time of each action. They take turns, so that a busy moment falls on all of them.
pub fn interleaved<const N: usize>(rounds: usize, actions: [&dyn Fn(); N]) -> [Duration; N] {
    // The first round warms the caches.
    let times: Vec<[Duration; N]> = (0..=rounds).map(|_| actions.map(timed)).skip(1).collect();
    std::array::from_fn(|action| median(times.iter().map(|round| round[action]).collect()))
}

/// A figure of the process's memory, such as `VmRSS`, in KiB. `None` once it has ended.
pub fn memory(process: &Running, figure: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix(figure)?.strip_prefix(':')?.trim_end_matches("kB").trim().parse().ok())
}

/// Waits until the process ends, and returns the most that it had resident, in KiB.
pub fn peak_resident(process: &Running) -> u64 {
    let high_water = || {
        std::thread::sleep(Duration::from_millis(2));
        memory(process, "VmHWM")
    };
    std::iter::from_fn(high_water).last().unwrap()
}
