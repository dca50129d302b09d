//! The templates that `templates` only makes, because each takes long to compile. `tests/run --release` runs these.

use crate::templates::{HOOKS, new, passes_its_tests};

#[test]
fn the_python_templates_of_the_hooks_work() {
    HOOKS.iter().for_each(|kind| passes_its_tests(&new("python", kind)));
}
