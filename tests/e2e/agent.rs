//! How a real agent runs, watches and ends containers.
