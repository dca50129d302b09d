//! Owns one run of one task: starting its container, and passing on its output until it has ended.

use std::time::Duration;

use heddle_client::v1::Exit;
use heddle_client::{Container, Launch};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::output::lines::Printer;

/// Between tries to read the output of a container whose agent has stopped answering.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub enum Ending {
    NotStarted(heddle_client::Error),
    Exited {
        exit: Exit,
        /// Why some of its output could not be read.
        unread: Option<heddle_client::Error>,
    },
}

/// `exit` is the manager's word, which alone says how a container ended. Fails only if our own output does.
pub async fn attend(
    container: Container,
    launch: Launch,
    mut printer: Printer,
    mut exit: watch::Receiver<Option<Exit>>,
) -> anyhow::Result<Ending> {
    if let Err(error) = container.start(&launch).await {
        return Ok(Ending::NotStarted(error));
    }
    let mut logs = container.logs().follow(true);
    let unread = loop {
        let last_try = exit.borrow_and_update().is_some();
        match printer.relay(&mut logs).await? {
            Err(_) if !last_try => _ = timeout(RETRY_PAUSE, exit.changed()).await,
            end => break end.err(),
        }
    };
    printer.finish().await?;
    let exit = exit.wait_for(Option::is_some).await?.clone().unwrap_or_default();
    Ok(Ending::Exited { exit, unread })
}
