//! Plugins that are replaced, or that misbehave, while jobs run.
