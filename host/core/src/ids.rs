//! The ids that users see, in YARN's written forms.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::sync::Arc;

const MAX_HOST_BYTES: usize = 255;

/// `application_1700000000000_0001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AppId {
    /// When the manager that gave it out started.
    pub cluster: u64,
    pub number: u32,
}

/// `appattempt_1700000000000_0001_000001`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub app: AppId,
    pub number: u32,
}

/// `container_1700000000000_0001_01_000002`, or `container_e03_…` after the manager's third restart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub attempt: AttemptId,
    /// As in YARN, the bits above the lowest 40 hold the manager's epoch.
    pub number: u64,
}

const EPOCH_SHIFT: u32 = 40;

impl ContainerId {
    /// How many runs of the manager came before the one that granted it.
    pub fn epoch(&self) -> u64 {
        self.number >> EPOCH_SHIFT
    }

    /// The number that an attempt counts its containers on from.
    pub(crate) fn before_first(epoch: u64) -> u64 {
        epoch << EPOCH_SHIFT
    }
}

/// `host:port`, where the node's agent listens.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub host: Arc<str>,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadId {
    text: String,
    expected: &'static str,
}

impl BadId {
    fn new(text: &str, expected: &'static str) -> Self {
        BadId { text: text.chars().take(80).collect(), expected }
    }
}

impl Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster, self.number)
    }
}

impl Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "appattempt_{}_{:04}_{:06}", self.app.cluster, self.app.number, self.number)
    }
}

impl Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (epoch, number) = (self.number >> EPOCH_SHIFT, self.number & ((1 << EPOCH_SHIFT) - 1));
        let AttemptId { app, number: attempt } = self.attempt;
        f.write_str("container_")?;
        if epoch > 0 {
            write!(f, "e{epoch:02}_")?;
        }
        write!(f, "{}_{:04}_{attempt:02}_{number:06}", app.cluster, app.number)
    }
}

impl Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// Exactly `N` runs of digits with underscores between.
fn numbers<const N: usize>(text: &str) -> Option<[u64; N]> {
    let mut parts = text.as_bytes().split(|&byte| byte == b'_');
    let mut numbers = [0; N];
    let add = |sum: u64, &byte: &u8| sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into());
    for number in &mut numbers {
        *number = parts.next().filter(|part| !part.is_empty())?.iter().try_fold(0, add)?;
    }
    parts.next().is_none().then_some(numbers)
}

fn attempt_id(cluster: u64, app: u64, attempt: u64) -> Option<AttemptId> {
    Some(AttemptId { app: AppId { cluster, number: app.try_into().ok()? }, number: attempt.try_into().ok()? })
}

impl FromStr for AppId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parse = || {
            let [cluster, number] = numbers(text.strip_prefix("application_")?)?;
            Some(AppId { cluster, number: number.try_into().ok()? })
        };
        parse().ok_or_else(|| BadId::new(text, "an application id, such as application_1700000000000_0001"))
    }
}

impl FromStr for AttemptId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parse = || {
            let [cluster, app, attempt] = numbers(text.strip_prefix("appattempt_")?)?;
            attempt_id(cluster, app, attempt)
        };
        parse().ok_or_else(|| BadId::new(text, "an attempt id, such as appattempt_1700000000000_0001_000001"))
    }
}

impl FromStr for ContainerId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parse = || {
            let rest = text.strip_prefix("container_")?;
            let [epoch, cluster, app, attempt, number] = match rest.strip_prefix('e') {
                Some(rest) => numbers(rest)?,
                None => numbers(rest).map(|[cluster, app, attempt, number]| [0, cluster, app, attempt, number])?,
            };
            let number = epoch.checked_mul(1 << EPOCH_SHIFT).filter(|_| number < 1 << EPOCH_SHIFT)? | number;
            Some(ContainerId { attempt: attempt_id(cluster, app, attempt)?, number })
        };
        parse().ok_or_else(|| BadId::new(text, "a container id, such as container_1700000000000_0001_01_000002"))
    }
}

impl NodeId {
    /// Whether `text` could be a host's name or address. One that starts with `-` could pass for a script's option.
    pub fn is_host(text: &str) -> bool {
        (1..=MAX_HOST_BYTES).contains(&text.len())
            && !text.starts_with('-')
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]%".contains(&byte))
    }
}

impl FromStr for NodeId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let parse = || {
            let (host, port) = text.rsplit_once(':').filter(|(host, _)| NodeId::is_host(host))?;
            Some(NodeId { host: host.into(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| BadId::new(text, "a node id, such as worker1:8041"))
    }
}
