//! Records in one redb file.

use std::fmt::{self, Display};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, ensure};
use redb::backends::InMemoryBackend;
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use crate::{Batch, Records};

const TABLE: TableDefinition<&str, &[u8]> = TableDefinition::new("records");

/// Records are read once, so a larger cache would only hold memory.
const CACHE_BYTES: usize = 4 << 20;

/// Every method blocks. Any process may read while one writes.
#[derive(Clone)]
pub struct FileStore {
    path: PathBuf,
    /// Opened by the first write, and again after one has failed, since redb then refuses all others.
    database: Arc<Mutex<Option<Database>>>,
}

/// The records hold secrets.
fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl FileStore {
    pub fn new(path: impl Into<PathBuf>) -> FileStore {
        FileStore { path: path.into(), database: Arc::default() }
    }

    /// No file is no records. Opening a database writes to it, so this checks and reads a copy in memory.
    pub fn load(&self) -> anyhow::Result<Records> {
        let bytes = match self.folder_lock().and_then(|_lock| fs::read(&self.path)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Records::new()),
            bytes => bytes.with_context(|| format!("cannot read {self}"))?,
        };
        let records = std::panic::catch_unwind(|| read_image(&bytes));
        let records = records.unwrap_or_else(|_| Err(anyhow::anyhow!("it cannot be parsed")));
        records.with_context(|| format!("{self} is damaged, or is no store"))
    }

    pub fn commit(&self, batch: &Batch) -> anyhow::Result<()> {
        let mut database = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let mut commit = || {
            let _lock = self.folder_lock()?;
            let open = match database.take() {
                Some(open) => open,
                None if self.path.try_exists()? => Database::builder().set_cache_size(CACHE_BYTES).open(&self.path)?,
                None => {
                    let created = create_whole(&self.path, CACHE_BYTES, |open| write(open, batch));
                    return created.map(|open| *database = Some(open));
                }
            };
            write(&open, batch).map(|()| *database = Some(open))
        };
        commit().with_context(|| format!("cannot write to {self}"))
    }

    /// Held for each write, so that a reader in another process gets the file as it is between two.
    fn folder_lock(&self) -> io::Result<File> {
        let folder = File::open(folder(&self.path))?;
        folder.lock()?;
        Ok(folder)
    }
}

fn folder(file: &Path) -> &Path {
    file.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}

/// The file appears whole or not at all, so an empty or partial one is always damage.
pub(crate) fn create_whole(
    path: &Path,
    cache_bytes: usize,
    fill: impl FnOnce(&Database) -> anyhow::Result<()>,
) -> anyhow::Result<Database> {
    let draft = path.with_added_extension("new");
    create_private(&draft)?.set_len(0)?;
    let database = Database::builder().set_cache_size(cache_bytes).create(&draft)?;
    fill(&database)?;
    fs::rename(draft, path)?;
    File::open(folder(path))?.sync_all()?;
    Ok(database)
}

fn write(database: &Database, batch: &Batch) -> anyhow::Result<()> {
    let transaction = database.begin_write()?;
    let mut table = transaction.open_table(TABLE)?;
    for (name, value) in batch {
        match value {
            Some(value) => drop(table.insert(name.as_str(), value.as_slice())?),
            None => drop(table.remove(name.as_str())?),
        }
    }
    drop(table);
    Ok(transaction.commit()?)
}

fn read_image(bytes: &[u8]) -> anyhow::Result<Records> {
    ensure!(!bytes.is_empty(), "it is empty");
    let memory = InMemoryBackend::new();
    memory.set_len(bytes.len() as u64)?;
    memory.write(0, bytes)?;
    let mut database = Database::builder().set_cache_size(CACHE_BYTES).create_with_backend(memory)?;
    ensure!(database.check_integrity()?, "its checksums do not match");
    let table = database.begin_read()?.open_table(TABLE)?;
    table.iter()?.map(|row| Ok(row.map(|(name, value)| (name.value().into(), value.value().into()))?)).collect()
}

impl Display for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
