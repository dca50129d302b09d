//! What any plugin may know of the site: the data that `heddle plugin data set` gives, and the local time.
//!
//! When data changes, the host asks again for the answers that it has kept from a plugin that read it. In a native
//! test, `site::testing` stands in for the host.

#[cfg(not(target_family = "wasm"))]
pub mod testing;

#[cfg(not(target_family = "wasm"))]
use testing as host;

use crate::Time;
#[cfg(target_family = "wasm")]
use crate::bindings::site as host;
pub use crate::bindings::site::LocalTime;

/// The text of the data with this name, if it is set. Each call copies all of it, which [`Data`] avoids.
pub fn data(name: &str) -> Option<String> {
    host::data(name)
}

/// Another number after each change of the data, and 0 if it is not set.
pub fn data_version(name: &str) -> u64 {
    host::data_version(name)
}

/// A time as the site's clocks show it: in the zone `heddle.plugins.time-zone`, or else the daemon's own.
pub fn to_local(at: Time) -> LocalTime {
    host::to_local(at)
}

/// The first time after `after` at which the site's clocks reach `hour:minute`, or skip over it.
pub fn next_local(after: Time, hour: u8, minute: u8) -> Time {
    host::next_local(after, hour, minute)
}

/// Data that is parsed once after each change.
///
/// ```
/// use heddle_plugin_sdk::site::{Data, testing};
///
/// let mut banned = Data::new("banned", |text| text.lines().map(String::from).collect::<Vec<_>>());
/// assert_eq!(banned.get(), None);
/// testing::set_data("banned", "mallory\n");
/// assert_eq!(banned.get().unwrap(), &["mallory"]);
/// ```
pub struct Data<T> {
    name: String,
    parse: fn(&str) -> T,
    version: u64,
    parsed: Option<T>,
}

impl<T> Data<T> {
    /// Follows the data with this name, which need not be set yet.
    pub fn new(name: impl Into<String>, parse: fn(&str) -> T) -> Self {
        Data { name: name.into(), parse, version: 0, parsed: None }
    }

    /// What `parse` makes of the current text. `None` while the data is not set.
    pub fn get(&mut self) -> Option<&T> {
        let version = data_version(&self.name);
        if std::mem::replace(&mut self.version, version) != version {
            self.parsed = data(&self.name).map(|text| (self.parse)(&text));
        }
        self.parsed.as_ref()
    }
}
