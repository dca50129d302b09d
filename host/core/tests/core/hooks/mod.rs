//! What the ledger does with the answers of `fit`, `victim` and `admission` plugins.

mod admission;
mod fit;
mod victims;
