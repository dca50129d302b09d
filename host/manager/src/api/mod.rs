//! What adapters call: one typed method of [`Handle`] for each thing that a user, an AM or a node can ask.
//!
//! A method admits its caller, sends the manager one command or a few, and writes the audit log. It knows no protocol.

mod action;
mod admin;
mod applications;
mod cluster;
mod insight;
mod masters;
mod nodes;
mod reservations;
mod visibility;

pub(crate) use action::Action;
pub use admin::Amendment;
use heddle_core::Caller;
pub use nodes::Heartbeat;
pub use visibility::ContainerFilter;
pub(crate) use visibility::{AppPage, Hidden, is_listed};

use crate::handle::blocking;
use crate::{Error, Handle, Result};

/// Who calls.
#[derive(Clone, Copy)]
pub struct User<'a>(&'a str);

impl<'a> User<'a> {
    /// The adapter has proved `name` by one of the means of [`Handle::security`], or knows that its caller may take any.
    pub fn proved(name: &'a str) -> User<'a> {
        User(name)
    }

    /// Fails unless it is safe to print, and to use as one component of a path.
    pub fn name(self) -> Result<&'a str> {
        if heddle_security::is_user_name(self.0) { Ok(self.0) } else { Err(Error::BadUserName) }
    }
}

impl Handle {
    /// Counts a call against the user's rate, and finds their groups.
    pub(crate) async fn admit(&self, user: User<'_>) -> Result<Caller> {
        let (name, groups) = (user.name()?, self.0.groups.get());
        self.0.limits.calls.admit(name).await?;
        if let Some(caller) = groups.known(name) {
            return Ok(caller);
        }
        let name = name.to_owned();
        blocking(move || groups.lookup(&name)).await?.map_err(|cause| Error::GroupLookup { cause })
    }

    /// For a call whose answer is the same for everybody. All who give no usable name share one rate.
    pub(crate) async fn admit_anyone(&self, user: User<'_>) -> Result<()> {
        self.0.limits.calls.admit(user.name().unwrap_or_default()).await
    }
}
