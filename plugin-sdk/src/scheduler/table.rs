//! The host's handles, and a map that they index directly.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

/// A small, dense number that the host gave to something. It may be given again once its holder has been removed.
pub trait Handle: Copy {
    /// Its row in a [`Table`] or an [`Each`].
    fn index(self) -> usize;
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl Handle for $name {
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

handles! {
    /// The [`Handle`] of a node, which is not its `host:port`.
    NodeId,
    /// The [`Handle`] of an application, which is not its YARN id and says nothing of its age.
    AppId,
    /// The [`Handle`] of an ask.
    AskId,
    /// The [`Handle`] of a container, which is not its YARN id and says nothing of its age.
    ContainerId,
    /// The [`Handle`] of a partition. It only ever names one label.
    PartitionId,
    /// The [`Handle`] of a class: the asks that the `fit` plugins cannot tell apart.
    ClassId,
}

impl PartitionId {
    /// The partition of nodes and asks that have no label.
    pub const DEFAULT: PartitionId = PartitionId(0);
}

/// A map from handles, at the cost of an array. Indexing by a handle that is absent panics.
#[derive(Clone, Debug)]
pub struct Table<H, T> {
    rows: Vec<Option<T>>,
    len: usize,
    handle: PhantomData<H>,
}

impl<H, T> Default for Table<H, T> {
    fn default() -> Self {
        Table { rows: Vec::new(), len: 0, handle: PhantomData }
    }
}

impl<H: Handle, T> Table<H, T> {
    /// How many handles have a value. It takes constant time.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no handle has a value.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// `None` if the handle has no value.
    pub fn get(&self, handle: H) -> Option<&T> {
        self.rows.get(handle.index())?.as_ref()
    }

    /// `None` if the handle has no value.
    pub fn get_mut(&mut self, handle: H) -> Option<&mut T> {
        self.rows.get_mut(handle.index())?.as_mut()
    }

    /// Gives the value that it replaces. The table grows to the highest handle, and never shrinks.
    pub fn insert(&mut self, handle: H, value: T) -> Option<T> {
        if self.rows.len() <= handle.index() {
            self.rows.resize_with(handle.index() + 1, || None);
        }
        let old = self.rows[handle.index()].replace(value);
        self.len += usize::from(old.is_none());
        old
    }

    /// Gives the value, if there was one.
    pub fn remove(&mut self, handle: H) -> Option<T> {
        let old = self.rows.get_mut(handle.index())?.take();
        self.len -= usize::from(old.is_some());
        old
    }

    /// In the order of their handles, which says nothing about their age.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.rows.iter().flatten()
    }

    /// The values, with the numbers of their handles.
    pub(super) fn rows(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.rows).filter_map(|(row, value)| Some((row, value.as_ref()?)))
    }

    /// In the order of their handles.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.rows.iter_mut().flatten()
    }
}

impl<H: Handle, T> Index<H> for Table<H, T> {
    type Output = T;

    fn index(&self, handle: H) -> &T {
        self.get(handle).expect("the handle names nothing")
    }
}

impl<H: Handle, T> IndexMut<H> for Table<H, T> {
    fn index_mut(&mut self, handle: H) -> &mut T {
        self.get_mut(handle).expect("the handle names nothing")
    }
}

/// A value for every handle, which is the default until it is first changed.
#[derive(Clone)]
pub struct Each<H, T> {
    rows: Vec<T>,
    blank: T,
    handle: PhantomData<H>,
}

impl<H, T: Default> Default for Each<H, T> {
    fn default() -> Self {
        Each { rows: Vec::new(), blank: T::default(), handle: PhantomData }
    }
}

impl<H, T> Each<H, T> {
    /// The values up to the highest handle that was changed, in the order of their handles.
    pub fn rows(&self) -> &[T] {
        &self.rows
    }
}

impl<H: Handle, T> Index<H> for Each<H, T> {
    type Output = T;

    fn index(&self, handle: H) -> &T {
        self.rows.get(handle.index()).unwrap_or(&self.blank)
    }
}

impl<H: Handle, T: Default> IndexMut<H> for Each<H, T> {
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
