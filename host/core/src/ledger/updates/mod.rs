//! Changes that span the ledger's owners. Each leaves the totals right, and tells the scheduler.

mod app;
mod ask;
mod container;
mod device;
mod node;
