//! Ids. They go to and from the manager as the core's types. They are texts only in its reports of applications, which
//! the history keeps so.

use std::fmt::Write;

use heddle_core::{AppId, AttemptId, ContainerId, NodeId, Target};

use crate::exception::Thrown;
use crate::{Result, yarn};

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

impl From<&NodeId> for yarn::NodeId {
    fn from(id: &NodeId) -> Self {
        yarn::NodeId { host: id.host.to_string(), port: id.port.into() }
    }
}

impl yarn::NodeId {
    fn checked(&self) -> Option<NodeId> {
        let port = self.port.try_into().ok().filter(|_| NodeId::is_host(&self.host))?;
        Some(NodeId { host: self.host.as_str().into(), port })
    }

    pub(crate) fn node(&self) -> Result<NodeId> {
        self.checked().ok_or_else(|| Thrown::yarn(format!("{:?} is not a node id, such as worker1:8041", self.text())))
    }

    /// Port 0 stands for every node of the host.
    pub(crate) fn target(&self) -> Result<Target> {
        match self.checked() {
            Some(NodeId { host, port: 0 }) => Ok(Target::Host(host)),
            Some(id) => Ok(Target::Node(id)),
            // The core has the last word on an odd one, and words the refusal.
            None => Ok(heddle_manager::wire::parse(&self.text())?),
        }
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
