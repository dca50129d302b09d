//! Lines for the daemon's log, under the plugin's name. In a native test they go to standard error.

use std::fmt::Display;

use crate::bindings::host::{self, Level};

pub fn debug(message: impl Display) {
    write(Level::Debug, &message);
}

pub fn info(message: impl Display) {
    write(Level::Info, &message);
}

pub fn warn(message: impl Display) {
    write(Level::Warn, &message);
}

pub fn error(message: impl Display) {
    write(Level::Error, &message);
}

fn write(level: Level, message: &dyn Display) {
    if cfg!(target_family = "wasm") {
        host::log(level, &message.to_string());
    } else {
        eprintln!("{level:?}: {message}");
    }
}
