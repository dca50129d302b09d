//! The WASI imports that language runtimes need, leading nowhere: no files, sockets, variables or input. Output goes to
//! the plugin's log.
//!
//! `wasmtime-wasi` would really sleep, on the manager's loop and beyond the reach of a deadline. Here a sleep returns at
//! once: the instance's clock jumps ahead, and the time is taken from its deadline.

use std::time::{Duration, Instant, SystemTime};

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentType, Linker, LinkerInstance, Lower, Resource, ResourceType};
use wasmtime::{Result, StoreContextMut, bail, ensure};

use crate::bindings::host::Level;
use crate::sandbox::{Guard, MAX_LINE_BYTES, State};

/// Each takes up room in the host, outside the plugin's memory cap.
const MAX_HANDLES: u32 = 10_000;
const MAX_RANDOM_BYTES: u64 = 1 << 20;
const WRITE_PERMIT_BYTES: u64 = 64 << 10;

const STDOUT: u32 = 0;
const STDERR: u32 = 1;

/// Stands for every WASI resource. A stream's number is its index, and a pollable's is its delay in microseconds.
struct Nowhere;
type Handle = Resource<Nowhere>;

#[derive(ComponentType, Lower)]
#[component(variant)]
enum StreamError {
    #[component(name = "last-operation-failed")]
    #[allow(dead_code)]
    Failed(Handle),
    #[component(name = "closed")]
    Closed,
}

type Outcome<T> = (std::result::Result<T, StreamError>,);

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

pub(crate) struct Wasi {
    started: Instant,
    /// In a deterministic runtime: its random numbers, and how often it has read a clock.
    script: Option<(fastrand::Rng, u64)>,
    slept: Duration,
    handles: u32,
    /// What each stream has written since its last line break.
    unfinished: [Vec<u8>; 2],
}

impl Wasi {
    pub fn new(is_scripted: bool) -> Wasi {
        let script = is_scripted.then(|| (fastrand::Rng::with_seed(0), 0));
        Wasi { started: Instant::now(), script, slept: Duration::ZERO, handles: 0, unfinished: Default::default() }
    }

    pub fn is_scripted(&self) -> bool {
        self.script.is_some()
    }

    /// How far the instance's clock has moved while no real time passed.
    pub fn feigned_time(&self) -> Duration {
        self.slept + Duration::from_micros(self.script.as_ref().map_or(0, |(_, readings)| *readings))
    }

    /// A microsecond later each time.
    fn scripted_time(&mut self) -> Option<Duration> {
        let (_, readings) = self.script.as_mut()?;
        *readings += 1;
        Some(Duration::from_micros(*readings))
    }

    fn random(&mut self, length: u64) -> Result<Vec<u8>> {
        ensure!(length <= MAX_RANDOM_BYTES, "it asked for more than {MAX_RANDOM_BYTES} random bytes at once");
        let mut bytes = vec![0; length as usize];
        match &mut self.script {
            Some((rng, _)) => rng.fill(&mut bytes),
            None => getrandom::fill(&mut bytes).map_err(wasmtime::Error::msg)?,
        }
        Ok(bytes)
    }

    fn random_number(&mut self) -> Result<u64> {
        Ok(self.random(8)?.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte)))
    }
}

impl Guard {
    fn open(&mut self, number: u32) -> Result<(Handle,)> {
        self.wasi.handles += 1;
        ensure!(self.wasi.handles <= MAX_HANDLES, "it has more than {MAX_HANDLES} WASI handles open");
        Ok((Resource::new_own(number),))
    }

    fn monotonic_ns(&mut self) -> u64 {
        let running = self.wasi.scripted_time().unwrap_or_else(|| self.wasi.started.elapsed());
        // Go takes a time of zero for a broken clock.
        (running + self.wasi.slept).as_nanos() as u64 + 1
    }

    fn timer(&mut self, delay_ns: u64) -> Result<(Handle,)> {
        self.open(delay_ns.div_ceil(1000).try_into().unwrap_or(u32::MAX))
    }

    fn sleep(&mut self, microseconds: u32) -> Result<()> {
        let before = self.wasi.slept;
        self.wasi.slept += Duration::from_micros(microseconds.into());
        self.charge_sleep(before, self.wasi.slept)
    }

    fn print(&mut self, stream: &Handle, bytes: &[u8]) -> Outcome<()> {
        let (index, level) = if stream.rep() == STDOUT { (0, Level::Info) } else { (1, Level::Warn) };
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let line = &mut self.wasi.unfinished[index];
            line.extend_from_slice(&piece[..piece.len().min(MAX_LINE_BYTES - line.len())]);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(line);
                self.print_line(level, String::from_utf8_lossy(&line).trim_end());
            }
        }
        (Ok(()),)
    }
}

/// Defines whatever `component` imports from WASI 0.2.
pub(crate) fn link<I>(linker: &mut Linker<State<I>>, component: &Component) -> Result<()> {
    let (engine, shape) = (linker.engine().clone(), component.component_type());
    for (import, item) in shape.imports(&engine) {
        let interface = import.strip_prefix("wasi:").and_then(|rest| rest.split_once("@0.2."));
        let (Some((interface, _)), ComponentItem::ComponentInstance(items)) = (interface, item.ty) else { continue };
        let mut instance = linker.instance(import)?;
        for (name, item) in items.exports(&engine) {
            match item.ty {
                ComponentItem::ComponentFunc(_) => define(&mut instance, interface, name)?,
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Nowhere>(), |mut store, _| {
                        let handles = &mut store.data_mut().guard.wasi.handles;
                        *handles = handles.saturating_sub(1);
                        Ok(())
                    })?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn define<I>(instance: &mut LinkerInstance<'_, State<I>>, interface: &str, name: &str) -> Result<()> {
    macro_rules! serve {
        (|$guard:pat_param $(, $argument:tt: $type:ty)*| $body:expr) => {
            instance.func_wrap(name, |mut store: StoreContextMut<'_, State<I>>, ($($argument,)*): ($($type,)*)| {
                let $guard = &mut store.data_mut().guard;
                $body
            })
        };
    }
    // A method is known by its own name, since input and output streams share none that differ.
    match (interface, name.rsplit('.').next().unwrap_or(name)) {
        ("cli/environment", "get-environment") => serve!(|_| Ok((Vec::<(String, String)>::new(),))),
        ("cli/environment", "get-arguments") => serve!(|_| Ok((Vec::<String>::new(),))),
        ("cli/environment", "initial-cwd") => serve!(|_| Ok((None::<String>,))),
        ("cli/stdin" | "cli/stdout", _) => serve!(|guard| guard.open(STDOUT)),
        ("cli/stderr", _) => serve!(|guard| guard.open(STDERR)),
        ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", _) => serve!(|_| Ok((None::<Handle>,))),
        ("filesystem/preopens", _) => serve!(|_| Ok((Vec::<(Handle, String)>::new(),))),

        ("io/streams", "check-write") => serve!(|_, _: Handle| Ok::<Outcome<u64>, _>((Ok(WRITE_PERMIT_BYTES),))),
        ("io/streams", "write" | "blocking-write-and-flush") => {
            serve!(|guard, stream: Handle, bytes: Vec<u8>| Ok(guard.print(&stream, &bytes)))
        }
        ("io/streams", "flush" | "blocking-flush") => serve!(|_, _: Handle| Ok::<Outcome<()>, _>((Ok(()),))),
        ("io/streams", "read" | "blocking-read") => {
            serve!(|_, _: Handle, _: u64| Ok::<Outcome<Vec<u8>>, _>((Err(StreamError::Closed),)))
        }
        ("io/streams", "subscribe") => serve!(|guard, _: Handle| guard.timer(0)),
        ("io/poll", "ready") => serve!(|_, timer: Handle| Ok((timer.rep() == 0,))),
        ("io/poll", "block") => serve!(|guard, timer: Handle| guard.sleep(timer.rep())),
        ("io/poll", "poll") => serve!(|guard, timers: Vec<Handle>| {
            let soonest = timers.iter().map(Handle::rep).min().unwrap_or(u32::MAX);
            guard.sleep(soonest)?;
            let ready = (0..).zip(&timers).filter(|(_, timer)| timer.rep() == soonest);
            Ok((ready.map(|(index, _)| index).collect::<Vec<u32>>(),))
        }),

        ("clocks/monotonic-clock", "now") => serve!(|guard| Ok((guard.monotonic_ns(),))),
        ("clocks/monotonic-clock", "resolution") => serve!(|_| Ok((1u64,))),
        ("clocks/monotonic-clock", "subscribe-duration") => serve!(|guard, delay_ns: u64| guard.timer(delay_ns)),
        ("clocks/monotonic-clock", "subscribe-instant") => {
            serve!(|guard, due_ns: u64| {
                let now_ns = guard.monotonic_ns();
                guard.timer(due_ns.saturating_sub(now_ns))
            })
        }
        ("clocks/wall-clock", "now") => serve!(|guard| {
            let scripted = guard.wasi.scripted_time();
            let now = guard.site.stopped_clock().or(scripted);
            let now = now.unwrap_or_else(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
            Ok((Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() },))
        }),
        ("clocks/wall-clock", "resolution") => serve!(|_| Ok((Datetime { seconds: 0, nanoseconds: 1 },))),

        (_, "get-random-bytes" | "get-insecure-random-bytes") => {
            serve!(|guard, length: u64| Ok((guard.wasi.random(length)?,)))
        }
        (_, "get-random-u64" | "get-insecure-random-u64") => serve!(|guard| Ok((guard.wasi.random_number()?,))),
        ("random/insecure-seed", _) => {
            serve!(|guard| Ok(((guard.wasi.random_number()?, guard.wasi.random_number()?),)))
        }

        _ => {
            let cause = match interface.split('/').next() {
                Some("sockets" | "http") => "it tried to use the network, which no plugin can".into(),
                Some("filesystem") => "it tried to use the file system, which no plugin can".into(),
                _ if interface == "cli/exit" => "it exited".into(),
                _ => format!("it called {name} of wasi:{interface}, which no plugin can"),
            };
            instance.func_new(name, move |_, _, _, _| bail!("{cause}"))
        }
    }
}
