//! Owns the three kinds of claim, and how each becomes a token and is read back from one.

use heddle_core::{AttemptId, ContainerId, NodeId};
use heddle_proto::v1;
use prost::Message;

use crate::identifiers::{
    APPLICATION_MASTER, ContainerIdentifier, GUARANTEED, MasterIdentifier, NodeIdentifier, OPPORTUNISTIC, Priority,
    TASK,
};
use crate::{Claim, Key, TokenError};

/// An identifier is parsed before its password can be checked, so its size is bounded first.
const MAX_IDENTIFIER_BYTES: usize = 64 << 10;

/// Lets an attempt's AM call the manager.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MasterClaim {
    pub attempt: AttemptId,
}

/// Lets an attempt's AM call one node's agent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeClaim {
    pub attempt: AttemptId,
    pub node: NodeId,
    pub user: String,
}

/// Lets one container start on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerClaim {
    pub container: ContainerId,
    pub node: NodeId,
    pub user: String,
    pub size: v1::Resources,
    /// Like `created`, in milliseconds since 1970.
    pub expires: u64,
    /// Tells the run of the manager that granted it from others.
    pub manager_id: u64,
    pub priority: i32,
    pub created: u64,
    pub partition: String,
    /// Whether the container is its attempt's AM.
    pub master: bool,
    pub version: u32,
    pub request_id: i64,
    /// Whether it runs only while the node has room to spare.
    pub opportunistic: bool,
    /// Those that the manager chose for it. Of a resource that has none here, the agent chooses.
    pub devices: Vec<v1::DeviceId>,
}

impl MasterClaim {
    /// The token that has this identifier. SASL needs it, since a caller there only proves that it knows the password.
    pub fn restore<'k>(
        identifier: Vec<u8>,
        find_key: impl FnOnce(i32) -> Option<&'k Key>,
    ) -> Result<v1::Token, TokenError> {
        restore("AM", identifier, find_key, |read: MasterIdentifier| read.key_id)
    }
}

impl NodeClaim {
    /// As [`MasterClaim::restore`].
    pub fn restore<'k>(
        identifier: Vec<u8>,
        find_key: impl FnOnce(i32) -> Option<&'k Key>,
    ) -> Result<v1::Token, TokenError> {
        restore("node", identifier, find_key, |read: NodeIdentifier| read.key_id)
    }
}

impl Claim for MasterClaim {
    fn sign(&self, key: &Key) -> v1::Token {
        seal(MasterIdentifier { attempt: self.attempt.into(), key_id: key.id }, key)
    }

    fn verify<'k>(token: &v1::Token, find_key: impl FnOnce(i32) -> Option<&'k Key>) -> Result<(Self, i32), TokenError> {
        open("AM", token, find_key, |read: MasterIdentifier| {
            Some((MasterClaim { attempt: read.attempt.into() }, read.key_id))
        })
    }
}

impl Claim for NodeClaim {
    fn sign(&self, key: &Key) -> v1::Token {
        let NodeClaim { attempt, node, user } = self;
        seal(NodeIdentifier { attempt: (*attempt).into(), node: node.into(), user: user.clone(), key_id: key.id }, key)
    }

    fn verify<'k>(token: &v1::Token, find_key: impl FnOnce(i32) -> Option<&'k Key>) -> Result<(Self, i32), TokenError> {
        open("node", token, find_key, |read: NodeIdentifier| {
            Some((NodeClaim { attempt: read.attempt.into(), node: read.node.id()?, user: read.user }, read.key_id))
        })
    }
}

impl Claim for ContainerClaim {
    fn sign(&self, key: &Key) -> v1::Token {
        let identifier = ContainerIdentifier {
            container: self.container.into(),
            node: self.node.to_string(),
            user: self.user.clone(),
            size: (&self.size).into(),
            expires: self.expires,
            key_id: key.id,
            manager_id: self.manager_id,
            priority: Priority { value: self.priority },
            created: self.created,
            partition: self.partition.clone(),
            container_type: if self.master { APPLICATION_MASTER } else { TASK },
            execution_type: if self.opportunistic { OPPORTUNISTIC } else { GUARANTEED },
            version: self.version,
            request_id: self.request_id,
            devices: self.devices.clone(),
        };
        seal(identifier, key)
    }

    fn verify<'k>(token: &v1::Token, find_key: impl FnOnce(i32) -> Option<&'k Key>) -> Result<(Self, i32), TokenError> {
        open("container", token, find_key, |read: ContainerIdentifier| {
            let claim = ContainerClaim {
                container: read.container.into(),
                node: read.node.parse().ok()?,
                user: read.user,
                size: read.size.into(),
                expires: read.expires,
                manager_id: read.manager_id,
                priority: read.priority.value,
                created: read.created,
                partition: read.partition,
                master: read.container_type == APPLICATION_MASTER,
                version: read.version,
                request_id: read.request_id,
                opportunistic: read.execution_type == OPPORTUNISTIC,
                devices: read.devices,
            };
            Some((claim, read.key_id))
        })
    }
}

pub(crate) fn seal(identifier: impl Message, key: &Key) -> v1::Token {
    let identifier = identifier.encode_to_vec();
    v1::Token { password: key.password(&identifier), identifier }
}

pub(crate) fn decode<I: Message + Default>(identifier: &[u8]) -> Option<I> {
    (1..=MAX_IDENTIFIER_BYTES).contains(&identifier.len()).then(|| I::decode(identifier).ok())?
}

fn restore<'k, I: Message + Default>(
    kind: &'static str,
    identifier: Vec<u8>,
    find_key: impl FnOnce(i32) -> Option<&'k Key>,
    key_id: impl FnOnce(I) -> i32,
) -> Result<v1::Token, TokenError> {
    let id = decode(&identifier).map(key_id).ok_or(TokenError::Malformed { kind })?;
    let key = find_key(id).ok_or(TokenError::UnknownKey { kind, id })?;
    Ok(v1::Token { password: key.password(&identifier), identifier })
}

/// `read` gives the identifier's claim and key id, or `None` if a field makes no sense.
fn open<'k, I: Message + Default, C>(
    kind: &'static str,
    token: &v1::Token,
    find_key: impl FnOnce(i32) -> Option<&'k Key>,
    read: impl FnOnce(I) -> Option<(C, i32)>,
) -> Result<(C, i32), TokenError> {
    let (claim, id) = decode(&token.identifier).and_then(read).ok_or(TokenError::Malformed { kind })?;
    let key = find_key(id).ok_or(TokenError::UnknownKey { kind, id })?;
    if !key.accepts(&token.identifier, &token.password) {
        return Err(TokenError::WrongPassword { kind });
    }
    Ok((claim, id))
}
