//! A table that gives out its own handles.

use std::ops::{Deref, DerefMut};

use heddle_plugin_sdk::scheduler::{Handle, Table};

/// Declares a handle for a [`Slab`].
macro_rules! handle {
    ($name:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl heddle_plugin_sdk::scheduler::Handle for $name {
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl From<u32> for $name {
            fn from(index: u32) -> Self {
                $name(index)
            }
        }
    };
}
pub(crate) use handle;

pub struct Slab<H, T> {
    table: Table<H, T>,
    free: Vec<H>,
}

impl<H, T> Default for Slab<H, T> {
    fn default() -> Self {
        Slab { table: Table::default(), free: Vec::new() }
    }
}

impl<H: Handle + From<u32>, T> Slab<H, T> {
    pub fn add(&mut self, make: impl FnOnce(H) -> T) -> H {
        let handle = self.free.pop().unwrap_or(H::from(self.table.len() as u32));
        self.table.insert(handle, make(handle));
        handle
    }

    pub fn take(&mut self, handle: H) -> T {
        self.free.push(handle);
        self.table.remove(handle).expect("the handle names nothing")
    }
}

impl<H, T> Deref for Slab<H, T> {
    type Target = Table<H, T>;

    fn deref(&self) -> &Table<H, T> {
        &self.table
    }
}

impl<H, T> DerefMut for Slab<H, T> {
    fn deref_mut(&mut self) -> &mut Table<H, T> {
        &mut self.table
    }
}
