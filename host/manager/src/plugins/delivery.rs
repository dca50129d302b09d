//! Hands agents their installed plugins. It all rides on heartbeats, so it has their authentication and failover.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use heddle_core::NodeId;
use heddle_proto::v1;

use crate::Handle;
use crate::handle::blocking;

/// Small enough not to hold up the orders that it goes with.
const PIECE_BYTES: u64 = 256 << 10;

impl Handle {
    /// The answer to an agent's wish, if it lacks anything. Hadoop's NodeManagers send none.
    pub(crate) async fn deliver(&self, node: &NodeId, wish: Option<v1::PluginWish>) -> Option<v1::PluginDelivery> {
        let (wish, catalog) = (wish?, self.0.catalog.get());
        if catalog.plugins.is_empty() && wish.revision == 0 {
            return None;
        }
        let node = node.to_string();
        if let Some(assignment) = catalog.assignment(&node, wish.revision) {
            return Some(v1::PluginDelivery { assignment: Some(assignment), piece: Vec::new() });
        }
        let path = catalog.path_for(&node, &wish.digest)?;
        let unreadable = |cause: &io::Error| tracing::warn!("cannot read the component {:.12}: {cause}", wish.digest);
        let piece = blocking(move || read_piece(&path, wish.offset)).await.ok()?.inspect_err(unreadable).ok()?;
        Some(v1::PluginDelivery { assignment: None, piece })
    }
}

fn read_piece(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut piece) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.take(PIECE_BYTES).read_to_end(&mut piece)?;
    Ok(piece)
}
