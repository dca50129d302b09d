//! The languages that Heddle builds plugins from, and their names.

use std::fmt::{self, Display};
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    C,
    Go,
    Python,
    JavaScript,
}

impl Language {
    pub const ALL: [Language; 5] = [Language::Rust, Language::C, Language::Go, Language::Python, Language::JavaScript];

    /// Its name, its files' extension, and the file that holds a project's policy.
    fn facts(self) -> [&'static str; 3] {
        match self {
            Language::Rust => ["rust", "rs", "src/lib.rs"],
            Language::C => ["c", "c", "policy.c"],
            Language::Go => ["go", "go", "policy.go"],
            Language::Python => ["python", "py", "policy.py"],
            Language::JavaScript => ["js", "js", "policy.js"],
        }
    }

    pub(crate) fn extension(self) -> &'static str {
        self.facts()[1]
    }

    pub fn source_file(self) -> &'static str {
        self.facts()[2]
    }
}

impl Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.facts()[0])
    }
}

impl FromStr for Language {
    type Err = String;

    fn from_str(name: &str) -> Result<Language, String> {
        let all = || Language::ALL.map(|language| language.facts()[0]).join(", ");
        let language = Language::ALL.into_iter().find(|language| language.facts()[0] == name);
        language.ok_or_else(|| format!("{name:?} is not a language that Heddle builds; there are {}", all()))
    }
}
