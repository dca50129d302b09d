//! Owns the events that AMs have published, while they wait for a heartbeat. They are kept only in memory.

use std::collections::VecDeque;
use std::sync::Mutex;

use heddle_core::AppId;
use heddle_proto::v1;
use heddle_transport::now_ms;
use prost::Message;

use crate::lock;

const MAX_EVENT_BYTES: usize = 16 << 10;
const MAX_IN_ONE_MESSAGE: usize = 500;
const MAX_WAITING: usize = 5000;

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("a call may have {MAX_IN_ONE_MESSAGE} events, each of {MAX_EVENT_BYTES} bytes")]
    TooLarge,
    #[error("{waiting} events are waiting for the manager")]
    Full { waiting: usize },
}

#[derive(Default)]
pub struct Events(Mutex<VecDeque<v1::Published>>);

impl Events {
    /// Takes all of them or none.
    pub fn publish(&self, app: AppId, events: Vec<v1::Event>) -> Result<(), PublishError> {
        if events.len() > MAX_IN_ONE_MESSAGE || events.iter().any(|event| event.encoded_len() > MAX_EVENT_BYTES) {
            return Err(PublishError::TooLarge);
        }
        let mut waiting = lock(&self.0);
        if waiting.len() + events.len() > MAX_WAITING {
            return Err(PublishError::Full { waiting: waiting.len() });
        }
        waiting.extend(events.into_iter().map(|event| {
            let time = if event.time == 0 { now_ms() } else { event.time };
            v1::Published { application_id: app.to_string(), event: Some(v1::Event { time, ..event }) }
        }));
        Ok(())
    }

    /// Those for the next statement.
    pub fn take(&self) -> Vec<v1::Published> {
        let mut waiting = lock(&self.0);
        let count = waiting.len().min(MAX_IN_ONE_MESSAGE);
        waiting.drain(..count).collect()
    }
}
