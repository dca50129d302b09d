//! Makes, builds and tests plugins. It needs no cluster and no checkout: the binary carries the WIT, each language's
//! SDK, and the templates. `docs/writing-plugins.md` is the author's view.

mod about;
mod build;
mod cases;
mod component;
mod contract;
mod embedded;
mod language;
mod project;
mod reference;
mod subject;

pub use about::{About, Setting, ValueType};
pub use component::Outline;
pub use contract::{Check, check, replay};
pub use language::{Language, UnknownLanguage};
pub use project::Project;
pub use reference::reference;
pub use subject::{Purpose, Subject};
