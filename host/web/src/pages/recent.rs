//! Shares an answer that is the same for everybody, so that more visitors do not mean more work for the manager's loop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::fault::Result;

/// An answer is kept for this many times as long as it took to get, within the bounds.
const KEPT_TIMES: u32 = 20;
const MIN_KEPT: Duration = Duration::from_secs(1);
const MAX_KEPT: Duration = Duration::from_secs(30);

/// With the time until which it serves.
#[derive(Default)]
pub struct Recent<T>(Mutex<Option<(Instant, Arc<T>)>>);

impl<T> Recent<T> {
    /// Runs `fetch` only if the last answer is too old. Other callers wait for it meanwhile.
    pub async fn get(&self, fetch: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        let (mut kept, began) = (self.0.lock().await, Instant::now());
        if let Some((_, answer)) = kept.as_ref().filter(|(until, _)| began < *until) {
            return Ok(answer.clone());
        }
        let answer = Arc::new(fetch.await?);
        *kept = Some((Instant::now() + (began.elapsed() * KEPT_TIMES).clamp(MIN_KEPT, MAX_KEPT), answer.clone()));
        Ok(answer)
    }

    pub async fn forget(&self) {
        *self.0.lock().await = None;
    }
}
