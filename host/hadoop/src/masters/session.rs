//! Owns what is kept for one AM's connection. None of it is needed again on the next.

use std::sync::{Mutex, MutexGuard, PoisonError};

use heddle_ipc::{Exception, Identity};
use heddle_proto::v1;
use rustc_hash::{FxHashMap, FxHashSet};
use tonic::Request;

use crate::pass::Pass;
use crate::records::{self, Id, NODE_TOKEN};
use crate::yarn;

const MAX_RECLASSED: usize = 100_000;

pub struct Session(Mutex<State>);

struct State {
    pass: Pass,
    /// The last node token that went out for each node, by its password, and the id of the response that had it.
    sent: FxHashMap<String, (Vec<u8>, u32)>,
    last_response_id: Option<u32>,
    /// The containers whose last update was a promotion or a demotion. It only chooses the word for that update.
    reclassed: FxHashSet<yarn::ContainerId>,
}

impl Session {
    pub fn new(caller: Identity) -> Result<Session, Exception> {
        let (sent, last_response_id, reclassed) = Default::default();
        Ok(Session(Mutex::new(State { pass: Pass::of(caller)?, sent, last_response_id, reclassed })))
    }

    pub fn note_update(&self, container: yarn::ContainerId, is_reclass: bool) {
        let reclassed = &mut self.state().reclassed;
        if is_reclass && reclassed.len() < MAX_RECLASSED {
            reclassed.insert(container);
        } else {
            reclassed.remove(&container);
        }
    }

    pub fn was_reclassed(&self, container: yarn::ContainerId) -> bool {
        self.state().reclassed.remove(&container)
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        self.state().pass.on(message)
    }

    /// An AM authenticates once for each connection, and may keep one for longer than any key lasts.
    pub fn renew(&self, token: &v1::Token) {
        self.state().pass = Pass::token(token);
    }

    /// Takes from `grants` the node tokens that the AM does not have yet. A response that is sent again has its own
    /// tokens again, since the AM did not get it.
    pub fn new_node_tokens(&self, response_id: u32, grants: &mut [v1::Grant]) -> Vec<yarn::NodeToken> {
        let (mut state, mut tokens) = (self.state(), Vec::new());
        if state.last_response_id.replace(response_id) == Some(response_id) {
            state.sent.retain(|_, (_, sent_in)| *sent_in != response_id);
        }
        for grant in grants {
            let (Some(token), node) = (grant.node_token.take(), &grant.node_id) else { continue };
            if state.sent.get(node).is_none_or(|(password, _)| *password != token.password) {
                state.sent.insert(node.clone(), (token.password.clone(), response_id));
                tokens.push(yarn::NodeToken {
                    node: Id::read(node),
                    token: records::token(token, NODE_TOKEN, node.clone()),
                });
            }
        }
        tokens
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_token_goes_out_once_unless_it_changes_or_is_lost() {
        let session = Session::new(Identity::Token { identifier: vec![], password: vec![] }).unwrap();
        for (case, response_id, grants, expected) in [
            ("one for each node", 1, &[("a", 1), ("b", 1), ("a", 1)][..], "ab"),
            ("only the new node's", 2, &[("a", 1), ("c", 1)], "c"),
            ("the same response again", 2, &[("a", 1), ("c", 1)], "c"),
            ("after a roll of the key", 3, &[("a", 2), ("c", 1)], "a"),
        ] {
            let grant = |&(host, key): &(&str, u8)| v1::Grant {
                node_id: format!("{host}:1"),
                node_token: Some(v1::Token { identifier: vec![], password: vec![key] }),
                ..Default::default()
            };
            let tokens = session.new_node_tokens(response_id, &mut grants.iter().map(grant).collect::<Vec<_>>());
            assert_eq!(tokens.into_iter().map(|token| token.node.host).collect::<String>(), expected, "{case}");
        }
    }
}
