//! Owns the flags that say what a container is given besides its command.

use clap::Args;
use heddle_client::Launch;
use heddle_client::v1::LocalResource;
use heddle_client::v1::local_resource::{Kind, Visibility};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::values::since_1970_ms;

const ENCODED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

#[derive(Args)]
pub struct LaunchOptions {
    /// A file or a folder to put in each container's folder. The nodes must be able to read it
    #[arg(long = "file", value_name = "PATH|URL[#NAME]", value_parser = |text: &str| resource(text, Kind::File))]
    files: Vec<(String, LocalResource)>,
    /// Likewise a .zip, .jar, .tar, .tar.gz or .tgz, which is unpacked into a folder of that name
    #[arg(long = "archive", value_name = "PATH|URL[#NAME]", value_parser = |text: &str| resource(text, Kind::Archive))]
    archives: Vec<(String, LocalResource)>,
    /// A variable for each container. With no value, it has the one that it has here
    #[arg(long = "env", value_name = "NAME[=VALUE]", value_parser = variable)]
    variables: Vec<(String, String)>,
    /// How many times a node runs the command again after it fails
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    retries: u16,
    /// The executor plugin, such as oci or wasi [default: each node's own]
    #[arg(long, value_name = "NAME")]
    pub executor: Option<String>,
}

impl LaunchOptions {
    /// Refuses two resources of one name, since one would be lost.
    pub fn check(&self) -> anyhow::Result<()> {
        let mut names = std::collections::HashSet::new();
        match self.files.iter().chain(&self.archives).find(|(name, _)| !names.insert(name)) {
            Some((name, _)) => {
                anyhow::bail!("two files would be named {name:?}; give one another name, as in PATH#NAME")
            }
            None => Ok(()),
        }
    }

    pub fn add_to(&self, mut launch: Launch) -> Launch {
        for (name, resource) in self.files.iter().chain(&self.archives) {
            launch = launch.resource(name, resource.clone());
        }
        launch = self.variables.iter().fold(launch, |launch, (name, value)| launch.env(name, value));
        self.executor.iter().fold(launch.retries(self.retries), Launch::executor)
    }
}

fn resource(text: &str, kind: Kind) -> Result<(String, LocalResource), String> {
    let whole = (text, "");
    let (source, name) =
        if std::fs::exists(text).unwrap_or(false) { whole } else { text.rsplit_once('#').unwrap_or(whole) };
    let is_url = source.split_once(":/").is_some_and(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphanumeric()));
    let mut resource = LocalResource { url: source.into(), kind: kind.into(), ..Default::default() };
    let own_name = if is_url {
        let last = source.split('?').next().unwrap_or_default().trim_end_matches('/').rsplit('/').next();
        percent_decode_str(last.unwrap_or_default()).decode_utf8_lossy().into_owned()
    } else {
        let unreadable = |cause| format!("cannot read it: {cause}");
        let metadata = std::fs::metadata(source).map_err(unreadable)?;
        // A link keeps its own name, by which an archive's format is known.
        let path = std::path::absolute(source).map_err(unreadable)?;
        let path = if path.file_name().is_some() { path } else { path.canonicalize().map_err(unreadable)? };
        resource.url = format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), ENCODED_IN_PATH));
        // A folder's time does not follow its files, so its copy cannot serve a later job.
        resource.timestamp = metadata.modified().ok().filter(|_| metadata.is_file()).map_or(0, since_1970_ms);
        resource.visibility = Visibility::Private.into();
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    };
    let endings = [".zip", ".jar", ".tar", ".tar.gz", ".tgz"];
    if kind == Kind::Archive && !endings.iter().any(|ending| own_name.to_ascii_lowercase().ends_with(ending)) {
        return Err(format!("expected a name that ends in one of {}", endings.join(" ")));
    }
    match if name.is_empty() { &own_name } else { name } {
        name if name.is_empty() || name.starts_with('/') || name.split('/').any(|part| part == "..") => {
            Err("expected a name within the container's folder, as in PATH#NAME".into())
        }
        name => Ok((name.into(), resource)),
    }
}

fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("expected a name before the =".into()),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => std::env::var(text)
            .map(|value| (text.into(), value))
            .map_err(|_| "it has no value, and is not set here".into()),
    }
}
