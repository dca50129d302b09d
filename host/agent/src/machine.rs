//! Owns what the machine has and uses, as `/proc` tells it. What cannot be read counts as zero.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use heddle_proto::v1;

#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    pub memory_mb: i64,
    /// Those that this process may use, counting hyperthreads.
    pub processors: i64,
    pub cores: i64,
}

impl Hardware {
    pub fn detect() -> Hardware {
        let processors = std::thread::available_parallelism().map_or(1, |count| count.get() as i64);
        let cores = count_cores(&read("/proc/cpuinfo")).map_or(processors, |cores| cores.min(processors));
        Hardware { memory_mb: mebibytes(&read("/proc/meminfo"), "MemTotal:") as i64, processors, cores }
    }
}

/// Measures the whole machine's use, at most once in each interval.
pub struct Meter {
    interval: Duration,
    measured: Option<Instant>,
    busy_ticks: u64,
    utilization: v1::Utilization,
}

impl Meter {
    pub fn new(interval: Duration) -> Meter {
        Meter { interval, measured: None, busy_ticks: 0, utilization: v1::Utilization::default() }
    }

    pub fn utilization(&mut self) -> v1::Utilization {
        if self.measured.is_none_or(|measured| measured.elapsed() >= self.interval) {
            let (memory, busy_ticks) = (read("/proc/meminfo"), busy_ticks(&read("/proc/stat")));
            let busy_seconds =
                busy_ticks.saturating_sub(self.busy_ticks) as f32 / rustix::param::clock_ticks_per_second() as f32;
            self.utilization = v1::Utilization {
                memory_mb: mebibytes(&memory, "MemTotal:").saturating_sub(mebibytes(&memory, "MemAvailable:")),
                cores: self.measured.map_or(0.0, |measured| busy_seconds / measured.elapsed().as_secs_f32()),
            };
            (self.measured, self.busy_ticks) = (Some(Instant::now()), busy_ticks);
        }
        self.utilization
    }
}

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

fn mebibytes(meminfo: &str, name: &str) -> u64 {
    let kibibytes = meminfo.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    kibibytes.unwrap_or(0u64) >> 10
}

/// `None` where the kernel does not say which processors share a core.
fn count_cores(cpuinfo: &str) -> Option<i64> {
    let cores = cpuinfo.split("\n\n").filter_map(|processor| {
        let field = |name| processor.lines().find(|line| line.starts_with(name));
        field("physical id").zip(field("core id"))
    });
    Some(cores.collect::<BTreeSet<_>>().len() as i64).filter(|&count| count > 0)
}

/// The first line is `cpu user nice system idle iowait irq softirq …`.
fn busy_ticks(stat: &str) -> u64 {
    let fields: Vec<_> = stat.split_whitespace().take(8).collect();
    [1, 2, 3, 6, 7].iter().filter_map(|&at| fields.get(at)?.parse::<u64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hyperthreads_count_as_one_core() {
        let processor = |(socket, core)| format!("model\t: 1\nphysical id\t: {socket}\ncore id\t\t: {core}\n\n");
        assert_eq!(count_cores(&[(0, 0), (0, 0), (0, 1), (1, 0)].map(processor).concat()), Some(3));
        assert_eq!(count_cores("processor\t: 0\nBogoMIPS\t: 50.00\n\n"), None);
    }

    #[test]
    fn time_spent_idle_or_waiting_is_not_busy() {
        assert_eq!(busy_ticks("cpu  1 2 4 800 1600 8 16 3200 0 0\ncpu0 1 2 4 800 1600 8 16 3200 0 0\n"), 31);
    }
}
