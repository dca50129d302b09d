//! Reads the files that operators write: Hadoop's XML, `heddle.toml`, host lists and two-column tables.
//!
//! A folder becomes one [`Config`], a flat map of dotted keys that remembers where each was set and which were read.
//! The crate knows no particular setting: the daemons build their typed settings on top of it. It reads only local
//! files and never writes. `docs/config-files.md` gives the syntaxes and limits.

mod config;
mod deprecated;
mod error;
mod file_uri;
mod hadoop_xml;
mod heddle_toml;
pub mod hosts;
mod java_properties;
mod layers;
mod source;
mod spelling;
mod substitution;
pub mod table;
mod typed;
pub mod units;
mod xml;

pub use config::{Config, Entry};
pub use error::{Error, Origin};
