//! The metrics of a daemon's own process, under the names that Prometheus's client libraries give them.

use std::fs;

use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

use super::sheet::Sheet;

/// The start of every scrape. `daemon` is `manager` or `agent`. What `/proc` does not tell is left out.
pub async fn sheet(daemon: &'static str) -> Sheet {
    let mut sheet = tokio::task::spawn_blocking(read).await.unwrap_or_default();
    let labels = [("daemon", daemon), ("version", env!("CARGO_PKG_VERSION"))];
    sheet.gauge("heddle_build_info", "Always 1.").add(&labels, 1);
    sheet
}

fn read() -> Sheet {
    let mut sheet = Sheet::default();
    let [own, machine] = ["/proc/self/stat", "/proc/stat"].map(|path| fs::read_to_string(path).unwrap_or_default());
    // Numbered as in proc_pid_stat(5). The second is the program's name, which may have anything in it.
    let field = |number: usize| own.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse::<f64>().ok();
    let booted = machine.lines().find_map(|line| line.strip_prefix("btime ")?.parse::<f64>().ok());
    let ticks = clock_ticks_per_second() as f64;

    if let Some((user, system)) = field(14).zip(field(15)) {
        sheet.counter("process_cpu_seconds", "Processor time, without containers'.").set((user + system) / ticks);
    }
    if let Some((booted, started)) = booted.zip(field(22)) {
        sheet.gauge("process_start_time_seconds", "When it started, since 1970.").set(booted + started / ticks);
    }
    if let Some(pages) = field(24) {
        sheet.gauge("process_resident_memory_bytes", "Resident memory.").set(pages * page_size() as f64);
    }
    if let Ok(descriptors) = fs::read_dir("/proc/self/fd") {
        sheet.gauge("process_open_fds", "Open file descriptors.").set(descriptors.count() as f64);
    }
    if let Some(limit) = getrlimit(Resource::Nofile).current {
        sheet.gauge("process_max_fds", "The limit on open file descriptors.").set(limit as f64);
    }
    sheet
}
