//! Typed reads of the allocation file's elements. A read never fails: it notes the problem with its line and gives
//! nothing, so that one pass finds every problem.

use std::fmt::Display;

use heddle_plugin_sdk::{Invalid, Settings};
use roxmltree::Node;

use super::key;

/// Finding a line takes a pass over the file.
const MAX_NOTES: usize = 100;

pub struct Reader<'a> {
    pub file: String,
    pub settings: &'a mut Settings,
}

pub fn elements<'a, 'x>(parent: Node<'a, 'x>) -> impl Iterator<Item = (&'a str, Node<'a, 'x>)> {
    parent.children().filter(Node::is_element).map(|element| (element.tag_name().name(), element))
}

/// With its spaces, which matter in an ACL, and without comments.
pub fn raw_text(element: Node) -> String {
    element.children().filter(Node::is_text).filter_map(|node| node.text()).collect()
}

impl Reader<'_> {
    fn locate(&self, element: Node, cause: impl Display) -> String {
        let line = element.document().text_pos_at(element.range().start).row;
        format!("{}:{line}: <{}>: {cause}", self.file, element.tag_name().name())
    }

    pub fn refuse(&mut self, element: Node, cause: impl Display) {
        if self.settings.notes().len() < 2 * MAX_NOTES {
            self.settings.refuse(Invalid::new(key("allocation.file"), self.locate(element, cause)));
        }
    }

    pub fn warn(&mut self, element: Node, cause: impl Display) {
        if self.settings.notes().len() < MAX_NOTES {
            self.settings.warn(key("allocation.file"), self.locate(element, cause));
        }
    }

    /// Puts the element's value in `place`, if it can be read.
    pub fn set<T>(&mut self, place: &mut T, element: Node, parse: impl FnOnce(&str) -> Result<T, String>) {
        match parse(raw_text(element).trim()) {
            Ok(value) => *place = value,
            Err(cause) => self.refuse(element, cause),
        }
    }

    /// For an element that nothing reads. `known` are those that could stand in its place.
    pub fn skip(&mut self, element: Node, known: &[&str]) {
        let name = element.tag_name().name();
        let distance = |other: &str| strsim::osa_distance(&name.to_ascii_lowercase(), &other.to_ascii_lowercase());
        if name == "include" {
            self.refuse(element, "includes are not read here; put the content in its place");
        } else if name.to_ascii_lowercase().contains("reservation") {
            self.warn(element, "this has no effect: only the capacity scheduler takes reservations");
        } else if let Some(better) = known.iter().min_by_key(|it| distance(it)).filter(|it| distance(it) <= 3) {
            self.warn(element, format!("no element has this name; did you mean <{better}>?"));
        } else {
            self.warn(element, "no element of this name belongs here");
        }
    }
}
