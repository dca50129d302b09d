//! Owns the policies that come with Heddle: the built plugins, what each is granted, which of YARN's classes and files
//! each stands for, and the rankings that hold where no plugin tells two things apart. It runs no plugin and reads no
//! config.
//!
//! A plugin cannot publish these facts itself. They go with its name, and hold for a site's file that takes that name.

pub mod executors;
mod grants;
mod ranking;
pub mod schedulers;

pub use grants::default_grants;
pub use ranking::YarnRanking;

/// A built plugin from `plugins/dist`.
pub struct Component {
    pub kind: &'static str,
    pub name: &'static str,
    pub bytes: &'static [u8],
}

/// Sorted by kind and name.
pub static COMPONENTS: &[Component] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));
