//! Owns the reading of logs from one agent, and picking up where a read stopped.

use std::collections::HashMap;

use tonic::Streaming;

use crate::connection::{Connection, MAX_MESSAGE_BYTES};
use crate::error::Result;
use crate::v1::containers_client::ContainersClient;
use crate::v1::{LogChunk, ReadLogsRequest};

/// An application's logs on one node, from their beginning. They can be read after it has ended, too.
#[must_use]
pub struct Logs {
    agent: Connection,
    request: ReadLogsRequest,
    stream: Option<Streaming<LogChunk>>,
    /// By container and file.
    positions: HashMap<(String, String), Position>,
}

/// In bytes. A new stream starts from the beginning, so `received` can be behind.
#[derive(Default)]
struct Position {
    received: u64,
    delivered: u64,
}

impl Logs {
    pub(crate) fn new(agent: Connection, application_id: &str) -> Logs {
        let request = ReadLogsRequest { application_id: application_id.into(), ..Default::default() };
        Logs { agent, request, stream: None, positions: HashMap::new() }
    }

    /// Only this container's logs.
    pub fn container(mut self, id: &str) -> Logs {
        self.request.container_id = id.into();
        self
    }

    /// Whether to go on until the containers that are running have ended.
    pub fn follow(mut self, follow: bool) -> Logs {
        self.request.follow = follow;
        self
    }

    /// The next piece of a file, which may end anywhere in a line, or `None` at the end.
    ///
    /// After an error or the end, another call asks the agent again, and gives only what has not been given. Dropping
    /// the future loses nothing.
    pub async fn next(&mut self) -> Result<Option<LogChunk>> {
        loop {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None => {
                    self.positions.values_mut().for_each(|position| position.received = 0);
                    let client = ContainersClient::new(self.agent.clone());
                    let reply =
                        client.max_decoding_message_size(MAX_MESSAGE_BYTES).read_logs(self.request.clone()).await;
                    self.stream.insert(self.agent.open(reply)?)
                }
            };
            match stream.message().await {
                Ok(Some(mut chunk)) => {
                    self.drop_delivered(&mut chunk);
                    if !chunk.data.is_empty() {
                        return Ok(Some(chunk));
                    }
                }
                end => {
                    self.stream = None;
                    return end.map_err(|status| self.agent.error(&status));
                }
            }
        }
    }

    /// Has the next call ask the agent again, which takes in the containers that have started since.
    pub fn reopen(&mut self) {
        self.stream = None;
    }

    fn drop_delivered(&mut self, chunk: &mut LogChunk) {
        let position = self.positions.entry((chunk.container_id.clone(), chunk.file.clone())).or_default();
        let length = chunk.data.len() as u64;
        chunk.data.drain(..(position.delivered - position.received).min(length) as usize);
        position.received += length;
        position.delivered = position.delivered.max(position.received);
    }
}
