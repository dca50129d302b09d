//! Hands agents their installed plugins, the shadows to try, and the plugins' data. It all rides on heartbeats, so it has
//! their authentication and failover.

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
        let wish = wish?;
        let data = self.0.plugin_data.get().changes_from(&wish.data);
        let delivery = v1::PluginDelivery { data, ..self.deliver_components(node, wish).await.unwrap_or_default() };
        (delivery != v1::PluginDelivery::default()).then_some(delivery)
    }

    async fn deliver_components(&self, node: &NodeId, wish: v1::PluginWish) -> Option<v1::PluginDelivery> {
        let (catalog, shadows) = (self.0.catalog.get(), self.0.launch_shadows.assigned());
        if catalog.plugins.is_empty() && shadows.is_empty() && wish.revision == 0 {
            return None;
        }
        let node = node.to_string();
        if let Some(assignment) = catalog.assignment(&node, wish.revision, shadows) {
            return Some(v1::PluginDelivery { assignment: Some(assignment), ..Default::default() });
        }
        let path = catalog.path_for(&node, &wish.digest).or_else(|| self.0.launch_shadows.path(&wish.digest))?;
        let unreadable = |cause: &io::Error| tracing::warn!("cannot read the component {:.12}: {cause}", wish.digest);
        let piece = blocking(move || read_piece(&path, wish.offset)).await.ok()?.inspect_err(unreadable).ok()?;
        Some(v1::PluginDelivery { piece, ..Default::default() })
    }
}

fn read_piece(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut piece) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.take(PIECE_BYTES).read_to_end(&mut piece)?;
    Ok(piece)
}
