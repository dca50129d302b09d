//! Ids, which are records to YARN and texts to the native API.

use std::fmt::Write;

use heddle_core::{AppId, AttemptId, ContainerId};

use crate::yarn;

/// Room for any usual id, so that writing one allocates once.
const USUAL_BYTES: usize = 48;

pub trait Id: Default {
    /// From a text that a daemon wrote. An empty one gives zeros.
    fn read(text: &str) -> Self;
    fn text(&self) -> String;
}

impl From<AppId> for yarn::AppId {
    fn from(AppId { cluster, number }: AppId) -> Self {
        yarn::AppId { cluster, number }
    }
}

impl From<yarn::AppId> for AppId {
    fn from(yarn::AppId { cluster, number }: yarn::AppId) -> Self {
        AppId { cluster, number }
    }
}

impl From<AttemptId> for yarn::AttemptId {
    fn from(id: AttemptId) -> Self {
        yarn::AttemptId { app: id.app.into(), number: id.number }
    }
}

impl From<yarn::AttemptId> for AttemptId {
    fn from(id: yarn::AttemptId) -> Self {
        AttemptId { app: id.app.into(), number: id.number }
    }
}

impl From<ContainerId> for yarn::ContainerId {
    fn from(id: ContainerId) -> Self {
        yarn::ContainerId { attempt: id.attempt.into(), number: id.number }
    }
}

impl From<yarn::ContainerId> for ContainerId {
    fn from(id: yarn::ContainerId) -> Self {
        ContainerId { attempt: id.attempt.into(), number: id.number }
    }
}

macro_rules! through_the_core {
    ($($name:ident)*) => {$(
        impl Id for yarn::$name {
            fn read(text: &str) -> Self {
                text.parse::<$name>().map(Into::into).unwrap_or_default()
            }

            fn text(&self) -> String {
                let mut text = String::with_capacity(USUAL_BYTES);
                let _ = write!(text, "{}", $name::from(*self));
                text
            }
        }
    )*};
}

through_the_core!(AppId AttemptId ContainerId);

impl Id for yarn::NodeId {
    fn read(text: &str) -> Self {
        let (host, port) = text.rsplit_once(':').unwrap_or_default();
        yarn::NodeId { host: host.into(), port: port.parse().unwrap_or_default() }
    }

    fn text(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}
