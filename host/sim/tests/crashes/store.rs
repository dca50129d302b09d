//! A store that keeps any first part of a batch when it fails, and the manager's writer in front of it.

use std::collections::BTreeMap;

use heddle_core::{Item, Mark, Saved, Stored, Time, Writes};

#[derive(Default)]
pub struct Store {
    records: BTreeMap<Item, Saved>,
    runs: u64,
    pending: BTreeMap<Item, Option<Saved>>,
    mark: Mark,
}

fn through_json<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}

impl Store {
    /// What a manager that starts finds. What the last one had not written is gone.
    pub fn open(&mut self, started: Time) -> Stored {
        self.pending.clear();
        self.runs += 1;
        let read = |(item, saved): (&Item, &Saved)| {
            let saved = match saved {
                Saved::App(app) => Saved::App(through_json(app)),
                Saved::Node(node) => Saved::Node(through_json(node)),
                other => other.clone(),
            };
            saved.check(item).unwrap();
            (item.clone(), saved)
        };
        Stored { epoch: self.runs - 1, started, items: self.records.iter().map(read).collect() }
    }

    pub fn take(&mut self, writes: Writes) {
        self.mark = writes.mark;
        self.pending.extend(writes.items);
    }

    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// Writes the first `count` of the pending records, in the writer's order.
    pub fn write_part(&mut self, count: usize) {
        let (set, removed): (Vec<_>, Vec<_>) = self.pending.iter().partition(|(_, saved)| saved.is_some());
        for (item, saved) in set.into_iter().chain(removed.into_iter().rev()).take(count) {
            match saved {
                Some(saved) => self.records.insert(item.clone(), saved.clone()),
                None => self.records.remove(item),
            };
        }
    }

    pub fn write_all(&mut self) -> Mark {
        self.write_part(usize::MAX);
        self.pending.clear();
        self.mark
    }
}
