//! Small, dense handles, and the tables that they index. A scheduler knows things by these same handles.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use slab::Slab;

pub(crate) trait Key: Copy {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! keys {
    ($($name:ident),*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub u32);

        impl Key for $name {
            fn from_index(index: usize) -> Self {
                $name(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

keys!(NodeKey, AppKey, AskKey, ContainerKey, PartitionKey, ClassKey);

impl PartitionKey {
    /// The partition of nodes that have no label.
    pub const DEFAULT: PartitionKey = PartitionKey(0);
}

/// Indexing panics on a stale key, so a key from outside goes through [`Table::get`] first.
pub(crate) struct Table<K, V>(Slab<V>, PhantomData<K>);

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Table(Slab::new(), PhantomData)
    }
}

impl<K: Key, V> Table<K, V> {
    pub fn insert(&mut self, value: V) -> K {
        K::from_index(self.0.insert(value))
    }

    pub fn remove(&mut self, key: K) -> V {
        self.0.remove(key.index())
    }

    pub fn get(&self, key: K) -> Option<&V> {
        self.0.get(key.index())
    }

    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        self.0.get_mut(key.index())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.0.iter().map(|(index, value)| (K::from_index(index), value))
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.iter().map(|(_, value)| value)
    }

    /// A copy, so that the table can change during the walk.
    pub fn keys(&self) -> Vec<K> {
        self.iter().map(|(key, _)| key).collect()
    }
}

impl<K: Key, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.0[key.index()]
    }
}

impl<K: Key, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.0[key.index()]
    }
}

/// A value for each key of some [`Table`], which is the default until it is first changed.
#[derive(Default)]
pub(crate) struct SideTable<K, V> {
    rows: Vec<V>,
    default: V,
    key: PhantomData<K>,
}

impl<K: Key, V> SideTable<K, V> {
    /// Up to the highest key that was ever changed.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.rows.iter().enumerate().map(|(index, value)| (K::from_index(index), value))
    }
}

impl<K: Key, V> Index<K> for SideTable<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        self.rows.get(key.index()).unwrap_or(&self.default)
    }
}

impl<K: Key, V: Default> IndexMut<K> for SideTable<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        if self.rows.len() <= key.index() {
            self.rows.resize_with(key.index() + 1, V::default);
        }
        &mut self.rows[key.index()]
    }
}
