//! Lets admins list and fetch the faults that the runtime has saved in the manager's data folder.

use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{fs, io};

use heddle_proto::v1;

use crate::handle::blocking;
use crate::{Error, Handle, Result, User};

/// In the data folder.
pub const FAULTS_FOLDER: &str = "faults";
const PIECE_BYTES: usize = 1 << 20;

fn unreadable(cause: io::Error) -> Error {
    Error::internal(format!("cannot read the folder `{FAULTS_FOLDER}` in the manager's data folder: {cause}"))
}

/// The oldest first. A name that starts with a dot is still being written.
fn list(dir: &Path) -> io::Result<Vec<v1::SavedFault>> {
    let entries = match fs::read_dir(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let describe = |entry: fs::DirEntry| {
        let id = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
        let meta = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        let saved = meta.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64;
        Some(v1::SavedFault { id, saved, size_bytes: meta.len() })
    };
    let mut faults = Vec::from_iter(entries.flatten().filter_map(describe));
    faults.sort_by(|a, b| (a.saved, &a.id).cmp(&(b.saved, &b.id)));
    Ok(faults)
}

impl Handle {
    pub(crate) async fn saved_faults(&self, user: User<'_>) -> Result<Vec<v1::SavedFault>> {
        self.check_admin(user, "ListPluginFaults").await?;
        let dir = self.0.faults_dir.clone();
        blocking(move || list(&dir)).await?.map_err(unreadable)
    }

    pub(crate) async fn saved_fault(&self, user: User<'_>, id: String) -> Result<Vec<v1::FaultPiece>> {
        self.check_admin(user, "GetPluginFault").await?;
        let dir = self.0.faults_dir.clone();
        let read = move || {
            // Only a name from the list becomes a path.
            if !list(&dir).map_err(unreadable)?.iter().any(|fault| fault.id == id) {
                return Err(Error::not_found(format!("no saved fault is named {id:.200}; see `heddle plugin faults`")));
            }
            let content = fs::read(dir.join(id)).map_err(unreadable)?;
            Ok(content.chunks(PIECE_BYTES).map(|piece| v1::FaultPiece { data: piece.to_vec() }).collect())
        };
        blocking(read).await?
    }
}
