//! Records in one redb file.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, ensure};
use redb::backends::InMemoryBackend;
use redb::{Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use crate::{Batch, Records, database};

const TABLE: TableDefinition<&str, &[u8]> = TableDefinition::new("records");

/// Every method blocks. Any process may read while one writes.
#[derive(Clone)]
pub struct FileStore {
    path: PathBuf,
    /// Opened by the first write, and again after one has failed, since redb then refuses all others.
    database: Arc<Mutex<Option<Database>>>,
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
            *database = Some(match database.take() {
                Some(open) => write(&open, batch).map(|()| open)?,
                None => database::open(&self.path, |open| write(open, batch))?,
            });
            anyhow::Ok(())
        };
        commit().with_context(|| format!("cannot write to {self}"))
    }

    /// Held for each write, so that a reader in another process gets the file as it is between two.
    fn folder_lock(&self) -> io::Result<File> {
        let folder = File::open(database::folder(&self.path))?;
        folder.lock()?;
        Ok(folder)
    }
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
    let mut database = database::builder().create_with_backend(memory)?;
    ensure!(database.check_integrity()?, "its checksums do not match");
    let table = database.begin_read()?.open_table(TABLE)?;
    table.iter()?.map(|row| Ok(row.map(|(name, value)| (name.value().into(), value.value().into()))?)).collect()
}

impl Display for FileStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}
