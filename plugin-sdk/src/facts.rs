//! What the `fit`, `victim`, `admission` and `launch` kinds are all shown. `wit/site.wit` describes the fields.

pub use crate::bindings::facts::{Amount, Application, Property, Size};

impl Size {
    /// A size with no further resources.
    pub fn new(memory_mb: i64, vcores: i64) -> Self {
        Size { memory_mb, vcores, others: Vec::new() }
    }

    /// How much it has of a resource, such as `yarn.io/gpu` or `memory-mb`. 0 if it has none.
    pub fn get(&self, resource: &str) -> i64 {
        match resource {
            "memory-mb" => self.memory_mb,
            "vcores" => self.vcores,
            _ => self.others.iter().find(|amount| amount.name == resource).map_or(0, |amount| amount.value),
        }
    }

    /// The same size, with `value` of one resource.
    #[must_use]
    pub fn with(mut self, resource: &str, value: i64) -> Self {
        match resource {
            "memory-mb" => self.memory_mb = value,
            "vcores" => self.vcores = value,
            _ => {
                self.others.retain(|amount| amount.name != resource);
                self.others.push(Amount { name: resource.into(), value });
            }
        }
        self
    }
}

impl Default for Size {
    fn default() -> Self {
        Size::new(0, 0)
    }
}

impl Property {
    /// An attribute or a variable, for tests.
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Property { name: name.into(), value: value.into() }
    }
}

pub(crate) fn value_of<'a>(properties: &'a [Property], name: &str) -> Option<&'a str> {
    properties.iter().find(|property| property.name == name).map(|property| property.value.as_str())
}

impl Application {
    /// Whether it was submitted with this tag.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    /// Whether its user is in this group.
    pub fn in_group(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    /// Whether it is in the queue with this full path, or in one beneath it.
    pub fn in_queue(&self, path: &str) -> bool {
        self.queue.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// Gives a record of the contract an empty value, for tests to fill in.
macro_rules! empty_by_default {
    ($record:ident { $($field:ident),* }) => {
        impl Default for $record {
            /// An empty one, for tests to fill in.
            fn default() -> Self {
                $record { $($field: Default::default()),* }
            }
        }
    };
}
pub(crate) use empty_by_default;

empty_by_default!(Application { user, groups, queue, name, kind, tags, priority });

#[cfg(test)]
mod tests {
    use super::{Application, Size};

    #[test]
    fn an_application_is_in_each_queue_above_its_own() {
        let app = Application { queue: "root.eng.dev".into(), ..Application::default() };
        let paths = ["root", "root.eng", "root.eng.dev", "root.en", "eng"];
        assert_eq!(paths.map(|path| app.in_queue(path)), [true, true, true, false, false]);
    }

    #[test]
    fn a_size_has_each_resource_once() {
        let size = Size::new(1024, 1).with("yarn.io/gpu", 2).with("yarn.io/gpu", 4).with("memory-mb", 2048);
        assert_eq!(["memory-mb", "vcores", "yarn.io/gpu", "fpga"].map(|name| size.get(name)), [2048, 1, 4, 0]);
        assert_eq!(size.others.len(), 1);
    }
}
