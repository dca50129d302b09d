//! Reads the plugin that an argument names, be it a file, a project or an artifact in a registry, and pushes one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use heddle_author::{About, Outline, Project};
use heddle_registry::artifact::{self, Artifact};
use heddle_registry::{Access, Logins, Reference, Repository};
use heddle_runtime::PluginInfo;

const SCHEME: &str = "oci://";
/// It holds the text of the plugin's `.minisig` file. The layout allows only one layer.
const SIGNATURE_ANNOTATION: &str = "heddle.plugin.minisig";
/// A message to the manager may have 32 MiB in all.
const MAX_PLUGIN_MB: u64 = 31;
const MAX_SIGNATURE_BYTES: u64 = 16 << 10;

#[derive(Args)]
pub struct LoginOption {
    /// The logins for registries [default: $REGISTRY_AUTH_FILE, else what `podman login` and `docker login` wrote]
    #[arg(long, value_name = "FILE")]
    auth_file: Option<PathBuf>,
}

pub struct Fetched {
    /// Where it came from, for messages.
    pub origin: String,
    /// Its file's name or the last part of its repository's, never one that the registry supplies.
    pub name: String,
    pub content: Vec<u8>,
    /// Empty if it has none.
    pub signature: String,
}

impl LoginOption {
    fn read(&self) -> anyhow::Result<Vec<Logins>> {
        let variable = |name: &str| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let files = match self.auth_file.clone().or_else(|| variable("REGISTRY_AUTH_FILE")) {
            Some(named) => vec![named],
            None => {
                let podman = variable("XDG_RUNTIME_DIR").map(|dir| dir.join("containers/auth.json"));
                let docker = variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker")));
                let usual = [podman, docker.map(|dir| dir.join("config.json"))];
                usual.into_iter().flatten().filter(|file| file.exists()).collect()
            }
        };
        let read = |file: &PathBuf| anyhow::Ok(Logins::read(fs::File::open(file)?)?);
        files.iter().map(|file| read(file).with_context(|| format!("cannot use {}", file.display()))).collect()
    }

    fn open(&self, reference: Reference, access: Access) -> anyhow::Result<Repository> {
        Ok(Repository::new(heddle_filesystems::http_client()?.clone(), reference, &self.read()?, access)?)
    }
}

fn with_remedy(error: heddle_registry::Error) -> anyhow::Error {
    match error.is_for_want_of_a_login() {
        true => anyhow!("{error}; log in with `docker login` or `podman login`, or give --auth-file"),
        false => error.into(),
    }
}

/// What follows `oci://`, if the argument begins with that.
pub fn in_registry(plugin: &Path) -> Option<&str> {
    plugin.to_str()?.strip_prefix(SCHEME)
}

/// `plugin` itself, or what the project there was last built into.
pub fn component_of(plugin: &Path) -> anyhow::Result<PathBuf> {
    if !plugin.is_dir() {
        return Ok(plugin.into());
    }
    let component = Project::open(plugin)?.component();
    ensure!(component.exists(), "{} has not been built; run `heddle plugin build`", plugin.display());
    Ok(component)
}

/// Whether it is a plugin, and is to be trusted, is for whoever runs it to judge.
pub async fn fetch(plugin: &Path, logins: &LoginOption) -> anyhow::Result<Fetched> {
    match in_registry(plugin) {
        Some(reference) => pull(reference, logins).await.with_context(|| format!("cannot pull {}", plugin.display())),
        None => {
            let file = component_of(plugin)?;
            read(&file).with_context(|| format!("cannot send {}", file.display()))
        }
    }
}

fn read(file: &Path) -> anyhow::Result<Fetched> {
    let meta = fs::metadata(file)?;
    ensure!(
        meta.is_file() && meta.len() <= MAX_PLUGIN_MB << 20,
        "it must be a regular file of at most {MAX_PLUGIN_MB} MiB"
    );
    let signature = read_signature(&file.with_added_extension("minisig")).context("cannot read its .minisig file")?;
    let name = file.file_stem().unwrap_or_default().to_string_lossy().into();
    Ok(Fetched { origin: file.display().to_string(), name, content: fs::read(file)?, signature })
}

fn read_signature(file: &Path) -> anyhow::Result<String> {
    let meta = match fs::metadata(file) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
        meta => meta?,
    };
    let is_small = meta.is_file() && meta.len() <= MAX_SIGNATURE_BYTES;
    ensure!(is_small, "it must be a regular file of at most {} KiB", MAX_SIGNATURE_BYTES >> 10);
    Ok(fs::read_to_string(file)?)
}

async fn pull(text: &str, logins: &LoginOption) -> anyhow::Result<Fetched> {
    let reference = Reference::parse(text)?;
    let repository = logins.open(reference, Access::Pull)?;
    let Artifact { component, mut annotations } =
        Artifact::pull(&repository, reference.version, MAX_PLUGIN_MB << 20).await.map_err(with_remedy)?;
    let signature = annotations.remove(SIGNATURE_ANNOTATION).unwrap_or_default();
    ensure!(signature.len() as u64 <= MAX_SIGNATURE_BYTES, "its signature is over {} KiB", MAX_SIGNATURE_BYTES >> 10);
    let name = reference.name.rsplit('/').next().unwrap_or_default().into();
    Ok(Fetched { origin: format!("{SCHEME}{text}"), name, content: component, signature })
}

/// Where a plugin is to be pushed.
pub fn destination(text: &str) -> anyhow::Result<Reference<'_>> {
    let reference =
        text.strip_prefix(SCHEME).with_context(|| format!("it must have the form {SCHEME}HOST/NAME:TAG"))?;
    let reference = Reference::parse(reference)?;
    ensure!(!reference.is_by_digest(), heddle_registry::Error::PushByDigest);
    Ok(reference)
}

/// Gives the reference by digest, which will always name these bytes.
pub async fn push(
    plugin: Fetched,
    info: &PluginInfo,
    about: About,
    to: Reference<'_>,
    logins: &LoginOption,
) -> anyhow::Result<String> {
    let Outline { imports, exports, .. } = Outline::of(&plugin.content)?;
    let [imports, exports] = [imports, exports].map(|names| names.into_iter().map(String::from).collect());
    let outline = artifact::Outline { file_name: format!("{}.wasm", plugin.name), imports, exports };
    let annotations = [
        ("org.opencontainers.image.version", info.version.clone()),
        ("org.opencontainers.image.description", info.summary.clone()),
        ("org.opencontainers.image.licenses", about.license.unwrap_or_default()),
        ("org.opencontainers.image.source", about.source.unwrap_or_default()),
        (SIGNATURE_ANNOTATION, plugin.signature),
    ];
    let annotations = annotations.into_iter().filter(|(_, value)| !value.is_empty());
    let annotations: BTreeMap<_, _> = annotations.map(|(key, value)| (key.to_owned(), value)).collect();
    let (artifact, repository) = (Artifact { component: plugin.content, annotations }, logins.open(to, Access::Push)?);
    let digest = artifact.push(&repository, to.version, outline).await.map_err(with_remedy)?;
    Ok(format!("{SCHEME}{}/{}@{digest}", to.host, to.name))
}
