//! Entries that never change, in one redb file that is ordered by key. They go in the order in which they came.

use std::ops::ControlFlow;
use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};

const ENTRIES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("entries");
/// A row for each batch, by the bytes that had been added before it: when it came, its own bytes, and its keys.
const BATCHES: TableDefinition<u64, (u64, u64, Vec<&[u8]>)> = TableDefinition::new("batches");

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// Every method blocks.
pub struct Archive(Database);

impl Archive {
    pub fn open(path: &Path) -> anyhow::Result<Archive> {
        crate::database::open(path, |_| Ok(())).map(Archive)
    }

    /// Durably adds the entries whose keys are new. Then drops those that came before `oldest`, or that are not within the
    /// newest `max_bytes`.
    pub fn add(&self, new: &[Entry], now: u64, (oldest, max_bytes): (u64, u64)) -> anyhow::Result<()> {
        let mut transaction = self.0.begin_write()?;
        // Without it, opening after a crash reads the whole file.
        transaction.set_quick_repair(true);
        let (mut entries, mut batches) = (transaction.open_table(ENTRIES)?, transaction.open_table(BATCHES)?);
        let (mut keys, mut bytes) = (Vec::new(), 0);
        for (key, value) in new {
            if entries.insert(&key[..], &value[..])?.is_none() {
                keys.push(&key[..]);
                bytes += (2 * key.len() + value.len()) as u64;
            }
        }
        let start = batches.last()?.map_or(0, |(start, row)| start.value() + row.value().1);
        if bytes > 0 {
            batches.insert(start, (now, bytes, keys))?;
        }
        loop {
            let is_due = |from: u64, came: u64| came < oldest || start + bytes - from > max_bytes;
            if !batches.first()?.is_some_and(|(from, row)| is_due(from.value(), row.value().0)) {
                break;
            }
            if let Some((_, row)) = batches.pop_first()? {
                row.value().2.into_iter().try_for_each(|key| entries.remove(key).map(drop))?;
            }
        }
        drop((entries, batches));
        Ok(transaction.commit()?)
    }

    /// Visits the values whose keys start with `prefix`, from the last to the first.
    pub fn scan_back(&self, prefix: &[u8], visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> anyhow::Result<()> {
        self.scan_before(prefix, &[prefix, &[u8::MAX; 64]].concat(), visit)
    }

    /// As [`Archive::scan_back`], for the keys that are below `end`, which starts with `prefix`.
    pub fn scan_before(
        &self,
        prefix: &[u8],
        end: &[u8],
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> anyhow::Result<()> {
        for row in self.0.begin_read()?.open_table(ENTRIES)?.range(prefix..end)?.rev() {
            if visit(row?.1.value()).is_break() {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_creation_that_was_cut_short_is_begun_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history");
        assert!(crate::database::open(&path, |_| anyhow::bail!("the disk is full")).is_err());
        assert!(!path.exists());
        std::fs::write(path.with_added_extension("new"), [0; 4096]).unwrap();

        Archive::open(&path).unwrap().add(&[(b"key".into(), b"value".into())], 0, (0, 100)).unwrap();
        let mut values = Vec::new();
        let keep = |value: &[u8]| {
            values.push(value.to_vec());
            ControlFlow::Continue(())
        };
        Archive::open(&path).unwrap().scan_back(b"k", keep).unwrap();
        assert_eq!(values, [b"value"]);
    }
}
