//! The ways in which each of the tests' plugins misbehaves when its setting `fault` says so.

use std::hint::black_box;

use heddle_plugin_sdk::Settings;

pub struct Fault(pub String);

impl Fault {
    pub fn read(settings: &Settings) -> Fault {
        Fault(settings.text("fault").unwrap_or_default().into())
    }

    /// Returns only if there is no fault, or one that is peculiar to a kind.
    pub fn strike(&self) {
        match self.0.as_str() {
            "loop" => loop {
                black_box(());
            },
            "trap" => panic!("as scripted"),
            "hog" => loop {
                black_box(vec![1u8; 1 << 20].leak());
            },
            _ => {}
        }
    }
}
