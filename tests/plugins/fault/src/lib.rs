//! What the tests' plugins share: the ways in which each misbehaves when its setting `fault` says so, and the
//! applications that it acts on.

use std::hint::black_box;

use heddle_plugin_sdk::{Application, Settings, log};

/// The setting `fault`, and the setting `trap-on-tag`.
pub struct Fault(pub String, Option<String>);

/// The applications that the settings `only-user`, `only-queue` and `only-tag` leave.
pub struct Only {
    pub user: Option<String>,
    pub queue: Option<String>,
    pub tag: Option<String>,
}

impl Only {
    pub fn read(settings: &Settings) -> Only {
        let [user, queue, tag] = ["only-user", "only-queue", "only-tag"].map(|key| text(settings, key));
        Only { user, queue, tag }
    }

    pub fn covers(&self, app: &Application) -> bool {
        self.user.as_ref().is_none_or(|user| *user == app.user)
            && self.queue.as_ref().is_none_or(|queue| app.in_queue(queue))
            && self.tag.as_ref().is_none_or(|tag| app.has_tag(tag))
    }
}

pub fn text(settings: &Settings, key: &str) -> Option<String> {
    settings.text(key).map(Into::into)
}

pub fn list(settings: &Settings, key: &str) -> Vec<String> {
    settings.list(key).into_iter().map(Into::into).collect()
}

pub fn flag(settings: &Settings, key: &str) -> bool {
    settings.text(key) == Some("true")
}

/// The number with which a host's name ends, or 0.
pub fn number_of(host: &str) -> i64 {
    host[host.trim_end_matches(|it: char| it.is_ascii_digit()).len()..].parse().unwrap_or(0)
}

impl Fault {
    pub fn read(settings: &Settings) -> Fault {
        let fault = settings.text("fault").unwrap_or_default();
        if let Some(fault) = fault.strip_suffix("-at-start") {
            Fault(fault.into(), None).strike();
        }
        Fault(fault.into(), text(settings, "trap-on-tag"))
    }

    pub fn minds_tags(&self) -> bool {
        self.1.is_some()
    }

    /// Traps if one of an application's tags is the scripted one.
    pub fn see(&self, tags: &[String]) {
        if let Some(tag) = self.1.as_ref().filter(|&tag| tags.contains(tag)) {
            panic!("as scripted, for the tag {tag}");
        }
    }

    /// Returns only if there is no fault, one that the host lets pass, or one that is peculiar to a kind.
    pub fn strike(&self) {
        match self.0.as_str() {
            "loop" => loop {
                black_box(());
            },
            "trap" => panic!("as scripted"),
            "hog" => loop {
                black_box(vec![1u8; 1 << 20].leak());
            },
            "recurse" => _ = recurse(0),
            "flood" => (0..1000).for_each(log::info),
            #[cfg(target_family = "wasm")]
            other => through_wasi(other),
            #[cfg(not(target_family = "wasm"))]
            _ => {}
        }
    }

    /// A text of 2 MiB, if the fault is `huge`.
    pub fn huge(&self) -> Option<String> {
        (self.0 == "huge").then(|| "x".repeat(2 << 20))
    }
}

#[inline(never)]
fn recurse(depth: u32) -> u32 {
    // With nothing on its own stack, it is the host's that runs out.
    if depth == u32::MAX { 0 } else { recurse(depth + 1).rotate_left(1) ^ recurse(depth + 2) }
}

#[cfg(target_family = "wasm")]
fn through_wasi(fault: &str) {
    use wasip2::clocks::monotonic_clock::subscribe_duration;

    match fault {
        "sleep" => subscribe_duration(3_600_000_000_000).block(),
        "doze" => loop {
            subscribe_duration(1_000_000).block();
        },
        "handles" => loop {
            std::mem::forget(subscribe_duration(0));
        },
        "socket" => drop(wasip2::sockets::instance_network::instance_network()),
        "exit" => wasip2::cli::exit::exit(Ok(())),
        "snoop" => {
            let folders = wasip2::filesystem::preopens::get_directories().len();
            let variables = wasip2::cli::environment::get_environment().len();
            let input = wasip2::cli::stdin::get_stdin().blocking_read(1).map_or(0, |bytes| bytes.len());
            let file = heddle_plugin_sdk::bindings::host::setting_file("fault").is_ok();
            let line = format!("found {folders} folders, {variables} variables, {input} bytes; read a file: {file}\n");
            wasip2::cli::stdout::get_stdout().blocking_write_and_flush(line.as_bytes()).unwrap();
        }
        _ => {}
    }
}
