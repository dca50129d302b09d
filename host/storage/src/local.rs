//! Owns the store that is this machine's own file system.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt};
use tokio::fs::{self, DirBuilder, File};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use crate::{Content, Entry, last_name, millis};

const CHUNK_BYTES: usize = 256 << 10;

fn entry(name: String, metadata: &Metadata) -> Entry {
    Entry {
        name,
        folder: metadata.is_dir(),
        modified: metadata.modified().ok().map(millis),
        mode: Some(metadata.mode()),
    }
}

pub async fn read(path: &str) -> Result<(Entry, Option<Content>)> {
    let file = File::open(path).await?;
    let entry = entry(last_name(path), &file.metadata().await?);
    let content = (!entry.folder).then(|| ReaderStream::with_capacity(file, CHUNK_BYTES).err_into().boxed());
    Ok((entry, content))
}

/// Leaves out what is neither a file nor a folder, such as a link.
pub async fn list(path: &str) -> Result<Vec<Entry>> {
    let mut listing = match fs::read_dir(path).await {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let mut entries = Vec::new();
    while let Some(found) = listing.next_entry().await? {
        if let (Ok(name), Ok(metadata)) = (found.file_name().into_string(), found.metadata().await) {
            entries.extend((metadata.is_file() || metadata.is_dir()).then(|| entry(name, &metadata)));
        }
    }
    Ok(entries)
}

pub async fn write(path: &str, mut content: Content, uid: Option<u32>) -> Result<()> {
    if let Some(parent) = Path::new(path).parent() {
        DirBuilder::new().recursive(true).mode(0o755).create(parent).await?;
    }
    let draft = format!("{path}.tmp");
    _ = fs::remove_file(&draft).await;
    let mut file = File::options().write(true).create_new(true).mode(0o640).open(&draft).await?;
    // A shared folder may not let root give files away, and the logs are still worth having.
    _ = fchown(&file, uid, None);
    while let Some(bytes) = content.try_next().await? {
        file.write_all(&bytes).await?;
    }
    file.flush().await?;
    file.sync_all().await?;
    Ok(fs::rename(draft, path).await?)
}

pub async fn remove(path: &str) -> Result<()> {
    match fs::remove_file(path).await {
        Err(cause) if cause.kind() == io::ErrorKind::IsADirectory => Ok(fs::remove_dir(path).await?),
        removed => Ok(removed?),
    }
}
