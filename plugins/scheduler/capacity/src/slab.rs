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

/// A value for every handle, which is the default until it is first changed.
#[derive(Clone)]
pub struct Each<H, T> {
    rows: Vec<T>,
    blank: T,
    handle: std::marker::PhantomData<H>,
}

impl<H, T: Default> Default for Each<H, T> {
    fn default() -> Self {
        Each { rows: Vec::new(), blank: T::default(), handle: std::marker::PhantomData }
    }
}

impl<H, T> Each<H, T> {
    /// The values up to the highest handle that was changed, in the order of their handles.
    pub fn rows(&self) -> &[T] {
        &self.rows
    }
}

impl<H: Handle, T> std::ops::Index<H> for Each<H, T> {
    type Output = T;

    fn index(&self, handle: H) -> &T {
        self.rows.get(handle.index()).unwrap_or(&self.blank)
    }
}

impl<H: Handle, T: Default> std::ops::IndexMut<H> for Each<H, T> {
    fn index_mut(&mut self, handle: H) -> &mut T {
        if self.rows.len() <= handle.index() {
            // Most of these tables never have a second row, and a row can be large.
            if self.rows.is_empty() {
                self.rows.reserve_exact(handle.index() + 1);
            }
            self.rows.resize_with(handle.index() + 1, T::default);
        }
        &mut self.rows[handle.index()]
    }
}
