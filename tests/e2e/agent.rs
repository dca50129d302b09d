//! One real agent, with the test as its manager and its AMs.

mod logs;
mod orders;
mod processes;
mod stand;
mod tokens;
