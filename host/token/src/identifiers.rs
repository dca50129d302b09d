//! Owns the wire form of Hadoop's token identifiers, and of the records inside them.
//!
//! They are proto2, in which a zero is written out like any other value. Hence `required` on fields that Hadoop calls
//! optional but always sets: prost then writes them always, and reads an absent one as zero.

use heddle_core::{AppId, AttemptId, ContainerId, NodeId};
use heddle_proto::v1;
use prost::Message;

const MEMORY: &str = "memory-mb";
const VCORES: &str = "vcores";

/// Of `ContainerTypeProto`.
pub const APPLICATION_MASTER: i32 = 1;
pub const TASK: i32 = 2;
/// Of `ExecutionTypeProto`.
pub const GUARANTEED: i32 = 1;
pub const OPPORTUNISTIC: i32 = 2;
/// Of `ResourceTypesProto`.
const COUNTABLE: i32 = 0;

/// `AMRMTokenIdentifierProto`.
#[derive(Message)]
pub struct MasterIdentifier {
    #[prost(message, required, tag = 1)]
    pub attempt: Attempt,
    #[prost(int32, required, tag = 2)]
    pub key_id: i32,
}

/// `NMTokenIdentifierProto`.
#[derive(Message)]
pub struct NodeIdentifier {
    #[prost(message, required, tag = 1)]
    pub attempt: Attempt,
    #[prost(message, required, tag = 2)]
    pub node: Node,
    #[prost(string, required, tag = 3)]
    pub user: String,
    #[prost(int32, required, tag = 4)]
    pub key_id: i32,
}

/// `ContainerTokenIdentifierProto`, without its log aggregation context (10) and allocation tags (16).
#[derive(Message)]
pub struct ContainerIdentifier {
    #[prost(message, required, tag = 1)]
    pub container: Container,
    #[prost(string, required, tag = 2)]
    pub node: String,
    #[prost(string, required, tag = 3)]
    pub user: String,
    #[prost(message, required, tag = 4)]
    pub size: Resource,
    #[prost(uint64, required, tag = 5)]
    pub expires: u64,
    #[prost(int32, required, tag = 6)]
    pub key_id: i32,
    #[prost(uint64, required, tag = 7)]
    pub manager_id: u64,
    #[prost(message, required, tag = 8)]
    pub priority: Priority,
    #[prost(uint64, required, tag = 9)]
    pub created: u64,
    #[prost(string, required, tag = 11)]
    pub partition: String,
    #[prost(int32, required, tag = 12)]
    pub container_type: i32,
    #[prost(int32, required, tag = 13)]
    pub execution_type: i32,
    #[prost(uint32, required, tag = 14)]
    pub version: u32,
    #[prost(int64, required, tag = 15, default = -1)]
    pub request_id: i64,
    /// Heddle's own, under a number far from Hadoop's, whose parser passes over it.
    #[prost(message, repeated, tag = 1000)]
    pub devices: Vec<v1::DeviceId>,
}

/// `ApplicationIdProto`.
#[derive(Message)]
pub struct App {
    #[prost(uint32, required, tag = 1)]
    number: u32,
    #[prost(uint64, required, tag = 2)]
    cluster: u64,
}

/// `ApplicationAttemptIdProto`.
#[derive(Message)]
pub struct Attempt {
    #[prost(message, required, tag = 1)]
    app: App,
    #[prost(uint32, required, tag = 2)]
    number: u32,
}

/// `ContainerIdProto`. Hadoop leaves its first field, the application, unset.
#[derive(Message)]
pub struct Container {
    #[prost(message, required, tag = 2)]
    attempt: Attempt,
    #[prost(uint64, required, tag = 3)]
    number: u64,
}

/// `NodeIdProto`.
#[derive(Message)]
pub struct Node {
    #[prost(string, required, tag = 1)]
    host: String,
    #[prost(uint32, required, tag = 2)]
    port: u32,
}

/// `PriorityProto`.
#[derive(Message)]
pub struct Priority {
    #[prost(int32, required, tag = 1)]
    pub value: i32,
}

/// `ResourceProto`.
#[derive(Message)]
pub struct Resource {
    #[prost(int64, required, tag = 1)]
    memory_mb: i64,
    #[prost(int64, required, tag = 2)]
    vcores: i64,
    /// Every resource, memory and vcores again among them.
    #[prost(message, repeated, tag = 3)]
    amounts: Vec<Amount>,
}

/// `ResourceInformationProto`.
#[derive(Message)]
struct Amount {
    #[prost(string, required, tag = 1)]
    name: String,
    #[prost(int64, required, tag = 2)]
    value: i64,
    #[prost(string, required, tag = 3)]
    unit: String,
    #[prost(int32, required, tag = 4)]
    kind: i32,
}

impl From<AttemptId> for Attempt {
    fn from(AttemptId { app, number }: AttemptId) -> Self {
        Attempt { app: App { number: app.number, cluster: app.cluster }, number }
    }
}

impl From<Attempt> for AttemptId {
    fn from(Attempt { app, number }: Attempt) -> Self {
        AttemptId { app: AppId { cluster: app.cluster, number: app.number }, number }
    }
}

impl From<ContainerId> for Container {
    fn from(id: ContainerId) -> Self {
        Container { attempt: id.attempt.into(), number: id.number }
    }
}

impl From<Container> for ContainerId {
    fn from(container: Container) -> Self {
        ContainerId { attempt: container.attempt.into(), number: container.number }
    }
}

impl From<&NodeId> for Node {
    fn from(id: &NodeId) -> Self {
        Node { host: id.host.to_string(), port: id.port.into() }
    }
}

impl Node {
    pub fn id(self) -> Option<NodeId> {
        let port = self.port.try_into().ok()?;
        NodeId::is_host(&self.host).then(|| NodeId { host: self.host.into(), port })
    }
}

impl From<&v1::Resources> for Resource {
    fn from(size: &v1::Resources) -> Self {
        let amount =
            |name: &str, value, unit: &str| Amount { name: name.into(), value, unit: unit.into(), kind: COUNTABLE };
        let mut amounts = vec![amount(MEMORY, size.memory_mb, "Mi"), amount(VCORES, size.vcores, "")];
        amounts.extend(size.others.iter().map(|(name, &value)| amount(name, value, "")));
        Resource { memory_mb: size.memory_mb, vcores: size.vcores, amounts }
    }
}

impl From<Resource> for v1::Resources {
    fn from(Resource { memory_mb, vcores, amounts }: Resource) -> Self {
        let others = amounts.into_iter().filter(|amount| amount.name != MEMORY && amount.name != VCORES);
        v1::Resources { memory_mb, vcores, others: others.map(|amount| (amount.name, amount.value)).collect() }
    }
}
