//! Makes, builds and tests plugins.
