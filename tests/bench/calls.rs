//! Owns a caller's connection, which outlasts a manager that is starting or restarting.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use heddle_ipc::{Client, ClientError, Identity};
use prost::Message;

const PATIENCE: Duration = Duration::from_secs(180);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

pub struct Line {
    address: String,
    protocol: &'static str,
    caller: Identity,
    client: Option<Client>,
}

impl Line {
    pub fn new(address: &str, protocol: &'static str, caller: Identity) -> Line {
        Line { address: address.into(), protocol, caller, client: None }
    }

    /// An exception is the error, as a `heddle_ipc::Exception`.
    pub async fn call<R: Message + Default>(&mut self, method: &str, request: &impl Message) -> Result<R> {
        let began = Instant::now();
        loop {
            let call = async {
                let client = match &mut self.client {
                    Some(client) => client,
                    none => none.insert(Client::connect(&*self.address, self.protocol, self.caller.clone()).await?),
                };
                client.call(method, request).await
            };
            match call.await {
                Ok(reply) => return Ok(reply),
                Err(ClientError::Exception(thrown)) => return Err(thrown.into()),
                Err(cause) if began.elapsed() > PATIENCE => bail!("{method} at {}: {cause}", self.address),
                Err(_) => self.client = None,
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
