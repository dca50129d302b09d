//! An author's folder: its `plugin.toml`, the files that it starts with, and the SDK under `build/`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use heddle_runtime::Kind;
use serde::Deserialize;

use crate::cases::Case;
use crate::{About, Language, Setting, embedded};

const MANIFEST: &str = "plugin.toml";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

pub struct Project {
    pub dir: PathBuf,
    pub name: String,
    pub kind: Kind,
    pub language: Language,
    pub(crate) about: About,
    pub(crate) cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    name: String,
    kind: String,
    language: String,
    license: Option<String>,
    source: Option<String>,
    #[serde(default)]
    settings: BTreeMap<String, Setting>,
    #[serde(default)]
    test: Vec<Case>,
}

fn check_name(name: &str) -> anyhow::Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_plain && name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "a plugin's name is a letter and then at most 63 letters, digits, `-` and `_`, which {name:?} is not"
    );
    Ok(())
}

/// Leaves a file alone if it has this text, so that compilers' caches hold.
fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// Where a file of a language's SDK goes under `build/`, if a plugin of `kind` has it. A file or a folder that is named
/// for a kind is for that kind alone, and such a folder is left out of the path.
fn sdk_path(file: &str, kind: Kind) -> Option<PathBuf> {
    let file = Path::new(file.trim_end_matches(".in"));
    let mut path = PathBuf::new();
    for folder in file.parent()? {
        match folder.to_str()?.parse::<Kind>() {
            Ok(own) if own == kind => {}
            Ok(_) => return None,
            Err(_) => path.push(folder),
        }
    }
    let name = file.file_name()?.to_str()?;
    let own = name.split('.').next()?.trim_start_matches("heddle_").parse::<Kind>();
    own.ok().is_none_or(|own| own == kind).then(|| path.join(name))
}

impl Project {
    /// Fills a folder that is new or empty. The plugin takes the folder's name.
    pub fn create(dir: &Path, kind: Kind, language: Language) -> anyhow::Result<Project> {
        let absolute = fs::canonicalize(dir).or_else(|_| path::absolute(dir))?;
        let name = absolute.file_name().unwrap_or_default().to_string_lossy();
        check_name(&name).context("the plugin takes its folder's name")?;
        let is_empty = fs::read_dir(dir).map_or(!dir.exists(), |mut entries| entries.next().is_none());
        ensure!(is_empty, "{} exists already, and is not an empty folder", dir.display());

        let head = embedded::file("templates/common/plugin.toml.in").replace("@NAME@", &name);
        let head = head.replace("@KIND@", kind.as_str()).replace("@LANGUAGE@", &language.to_string());
        write(&dir.join(MANIFEST), &format!("{head}\n{}", embedded::file(&format!("templates/tests/{kind}.toml"))))?;
        let source = embedded::file(&format!("templates/{language}/{kind}.{}", language.extension()));
        write(&dir.join(language.source_file()), source)?;
        for (file, text) in embedded::folder(&format!("templates/{language}")) {
            if let Some(file) = file.strip_suffix(".in") {
                write(&dir.join(file), &text.replace("@NAME@", &name))?;
            }
        }
        write(&dir.join(".gitignore"), if language == Language::Rust { "/build\n/target\n" } else { "/build\n" })?;
        let project = Project::open(dir)?;
        project.write_sdk()?;
        Ok(project)
    }

    pub fn open(dir: &Path) -> anyhow::Result<Project> {
        let path = dir.join(MANIFEST);
        let missing = || format!("cannot read {}; `heddle plugin new` makes a project", path.display());
        let meta = fs::metadata(&path).with_context(missing)?;
        let is_small = meta.is_file() && meta.len() <= MAX_MANIFEST_BYTES;
        ensure!(is_small, "{}: it must be a regular file of at most 1 MiB", path.display());
        let text = heddle_config::read_text(&path)?;
        let parse = || {
            let Manifest { name, kind, language, license, source, settings, test } =
                toml::from_str(&text).map_err(|error| {
                    let line = error.span().map(|span| text[..span.start].matches('\n').count() + 1);
                    anyhow!("{}{}", line.map(|line| format!("line {line}: ")).unwrap_or_default(), error.message())
                })?;
            check_name(&name)?;
            let (kind, language) = (kind.parse().map_err(anyhow::Error::msg)?, language.parse()?);
            let about = About { license, source, settings };
            about.check()?;
            anyhow::Ok(Project { dir: path::absolute(dir)?, name, kind, language, about, cases: test })
        };
        parse().with_context(|| path.display().to_string())
    }

    /// Where [`Project::build`] puts it.
    pub fn component(&self) -> PathBuf {
        self.dir.join("build").join(format!("{}.wasm", self.name))
    }

    /// Puts the WIT, this language's SDK and its bindings under `build/`.
    pub(crate) fn write_sdk(&self) -> anyhow::Result<()> {
        let (build, kind, language) = (self.dir.join("build"), self.kind.as_str(), self.language);
        let copy = |from: &str, to: &str| {
            embedded::folder(from).try_for_each(|(file, text)| write(&build.join(to).join(file), text))
        };
        for (file, text) in embedded::folder(&format!("languages/{language}")) {
            if let Some(file) = sdk_path(file, self.kind) {
                write(&build.join(file), text)?;
            }
        }
        match language {
            Language::Rust => copy("wit", "sdk/wit").and_then(|()| copy("src", "sdk/src")),
            Language::C => copy("wit", "wit").and_then(|()| copy(&format!("bindings/c/{kind}"), "")),
            Language::Go => copy("wit", "wit").and_then(|()| copy(&format!("bindings/go/{kind}"), "bindings")),
            Language::Python | Language::JavaScript => copy("wit", "wit"),
        }
    }
}
