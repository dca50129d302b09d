//! Owns what the tests share: a throwaway config folder, and short ways to write and compare properties.
#![allow(dead_code, reason = "each test file uses a part")]

use std::fs;
use std::path::PathBuf;

use heddle_config::{Config, Error};
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Folder {
        let folder = Folder::new();
        folder.write(name, content);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn load(&self) -> Config {
        Config::load(self.0.path()).unwrap()
    }

    pub fn refusal(&self) -> String {
        self.message(&Config::load(self.0.path()).unwrap_err())
    }

    pub fn warnings(&self) -> String {
        self.load().warnings().iter().map(|warning| self.message(warning)).collect::<Vec<_>>().join("\n")
    }

    /// The error's text, with paths relative to the folder.
    pub fn message(&self, error: &Error) -> String {
        error.to_string().replace(self.path("").to_str().unwrap(), "")
    }
}

pub fn site(body: &str) -> String {
    format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>")
}

pub fn property(name: &str, value: &str) -> String {
    format!("<property><name>{name}</name><value>{value}</value></property>")
}

/// Every entry as `key=value`, with `|` between them.
pub fn listing(config: &Config) -> String {
    config.entries().map(|(key, entry)| format!("{key}={}", entry.value)).collect::<Vec<_>>().join("|")
}

#[track_caller]
pub fn assert_starts(case: &str, text: &str, start: &str) {
    assert!(text.starts_with(start), "{case}: {text:?} should start with {start:?}");
}
