//! Owns the storing of batches. All that arrive during one write go into the next together.

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_core::{Item, Saved, Writes};
use heddle_store::{Batch, Store, WriteError};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;

use super::format;
use crate::Handle;
use crate::event_loop::{Job, Lane};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub enum Work {
    Ledger(Writes),
    /// With whom to tell of the outcome.
    Other(Batch, oneshot::Sender<Result<(), String>>),
}

/// An application is stored after its launch, and its end before its launch is removed, so any first part is sound.
fn to_batch(pending: &BTreeMap<Item, Option<Saved>>) -> Batch {
    let (set, removed): (Vec<_>, Vec<_>) = pending.iter().partition(|(_, saved)| saved.is_some());
    let in_order = set.into_iter().chain(removed.into_iter().rev());
    in_order.map(|(item, saved)| (format::name(item), saved.as_ref().map(format::encode))).collect()
}

/// Returns when the loop has let go of its end and all is stored, or with the cause once it is fenced.
pub async fn run(mut store: Store, mut batches: UnboundedReceiver<Work>, handle: &Handle) -> Result<(), String> {
    let (mut pending, mut mark) = (BTreeMap::new(), 0);
    loop {
        let first = if pending.is_empty() { batches.recv().await } else { None };
        if first.is_none() && pending.is_empty() {
            return Ok(());
        }
        for work in first.into_iter().chain(std::iter::from_fn(|| batches.try_recv().ok())).collect::<Vec<_>>() {
            match work {
                Work::Ledger(writes) => {
                    mark = writes.mark;
                    pending.extend(writes.items);
                }
                Work::Other(batch, outcome) => match store.commit(batch).await {
                    Err(WriteError::Fenced(cause)) => return Err(cause),
                    committed => drop(outcome.send(committed.map_err(|failure| failure.to_string()))),
                },
            }
        }
        if pending.is_empty() {
            continue;
        }
        match store.commit(to_batch(&pending)).await {
            Ok(()) => {
                pending.clear();
                let job: Job = Box::new(move |state| state.progress.stored(mark, &mut state.cluster));
                handle.0.inbox.send(Lane::Urgent, job).await;
            }
            Err(WriteError::Failed(cause)) if !batches.is_closed() => {
                let job: Job = Box::new(|state| state.progress.failed(cause, &mut state.cluster));
                handle.0.inbox.send(Lane::Urgent, job).await;
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Err(WriteError::Failed(cause) | WriteError::Fenced(cause)) => return Err(cause),
        }
    }
}
