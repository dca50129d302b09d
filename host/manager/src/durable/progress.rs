//! Owns the loop's side of storing: handing batches to the writer, and the replies that wait for them.

use std::collections::VecDeque;

use heddle_core::{Cluster, Mark};
use heddle_store::Batch;
use tokio::sync::{mpsc, oneshot};

use super::writer::Work;

/// Gives the cause if the store has failed.
pub type Barrier = oneshot::Receiver<Result<(), String>>;

#[derive(Default)]
pub struct Progress {
    /// Unbounded, since the loop never waits. The writer merges what it has not stored yet, record by record.
    writer: Option<mpsc::UnboundedSender<Work>>,
    stored: Mark,
    pub failure: Option<String>,
    waiting: VecDeque<(Mark, oneshot::Sender<Result<(), String>>)>,
}

impl Progress {
    pub fn new(writer: mpsc::UnboundedSender<Work>) -> Progress {
        Progress { writer: Some(writer), ..Progress::default() }
    }

    pub fn hand_over(&self, cluster: &mut Cluster) {
        if let Some((writes, writer)) = cluster.take_writes().zip(self.writer.as_ref()) {
            let _ = writer.send(Work::Ledger(writes));
        }
    }

    /// Stores records that are not the ledger's, with one try.
    pub fn store(&self, batch: Batch) -> Barrier {
        let (sender, barrier) = oneshot::channel();
        match &self.writer {
            Some(writer) => drop(writer.send(Work::Other(batch, sender))),
            None => drop(sender.send(Ok(()))),
        }
        barrier
    }

    /// Opens when all that has happened so far is durable.
    pub fn barrier(&mut self, cluster: &Cluster) -> Barrier {
        let (mark, (sender, barrier)) = (cluster.write_mark(), oneshot::channel());
        match &self.failure {
            _ if mark <= self.stored => drop(sender.send(Ok(()))),
            Some(cause) => drop(sender.send(Err(cause.clone()))),
            None => self.waiting.push_back((mark, sender)),
        }
        barrier
    }

    pub fn stored(&mut self, mark: Mark, cluster: &mut Cluster) {
        if self.failure.take().is_some() {
            tracing::info!("the store works again");
        }
        self.stored = mark;
        cluster.stored(mark);
        while let Some((_, waiter)) = self.waiting.pop_front_if(|(needs, _)| *needs <= mark) {
            let _ = waiter.send(Ok(()));
        }
    }

    pub fn failed(&mut self, cause: String, cluster: &mut Cluster) {
        if self.failure.is_none() {
            tracing::error!("submissions are refused until the store works again: {cause}");
        }
        cluster.store_failed(&cause);
        self.waiting.drain(..).for_each(|(_, waiter)| drop(waiter.send(Err(cause.clone()))));
        self.failure = Some(cause);
    }
}
