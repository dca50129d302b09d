//! Files by URL, as Hadoop names them: `file:`, `http:`, `https:`, `s3a:` and `hdfs:`. Also the aggregated [`logs`] that
//! are kept there.
//!
//! It knows nothing of containers' folders or caches. Local files are read with the process's own rights.

mod delegated;
mod hdfs;
mod http;
mod local;
mod location;
pub mod logs;
mod s3;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use heddle_config::Config;
use object_store::aws::AmazonS3;

pub use delegated::call_if_asked;
use delegated::{Action, Delegate};
pub use http::client as http_client;
pub use location::{Location, Scheme};

const DEFAULT_FS: &str = "fs.defaultFS";

/// A file's bytes, which may break off with an error.
pub type Content = BoxStream<'static, Result<Bytes>>;

/// What is known of a file or a folder.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Entry {
    pub name: String,
    pub folder: bool,
    /// In milliseconds since 1970, if the store says. HTTP and S3 give whole seconds.
    pub modified: Option<u64>,
    /// Its permission bits, if the store has any.
    pub mode: Option<u32>,
}

/// Reaches the stores that a config describes.
#[derive(Clone)]
pub struct Storage {
    /// The principal and the keytab with which a secure HDFS is called, if there are no tokens.
    login: Option<[String; 2]>,
    /// The keys of Hadoop's file systems.
    keys: BTreeMap<String, String>,
    buckets: Arc<Mutex<BTreeMap<String, AmazonS3>>>,
    /// The token file with which a secure HDFS is called.
    tokens: Option<Arc<[u8]>>,
}

/// One store, as one user. Paths are absolute, and not encoded.
#[derive(Clone)]
pub struct Store(Kind);

#[derive(Clone)]
enum Kind {
    Local,
    Http(reqwest::Url),
    S3(AmazonS3),
    Hdfs(Arc<hdfs_native::Client>),
    Delegated(Arc<Delegate>),
}

impl Storage {
    /// It connects to nothing yet.
    pub fn new(config: &Config) -> Storage {
        let mut keys = BTreeMap::new();
        for prefix in ["fs.s3a.", "dfs.", DEFAULT_FS, "hadoop.security.authentication"] {
            let values = config.with_prefix(prefix).filter_map(|(key, _)| Some((key, config.text(key)?)));
            keys.extend(values.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
        Storage { keys, buckets: Arc::default(), tokens: None, login: None }
    }

    /// For an application that has this token file. The process's `main` must begin with [`call_if_asked`].
    pub fn with_tokens(self: &Arc<Self>, tokens: &[u8]) -> Arc<Storage> {
        if !self
            .keys
            .get("hadoop.security.authentication")
            .is_some_and(|method| method.eq_ignore_ascii_case("kerberos"))
        {
            return self.clone();
        }
        Arc::new(Storage { tokens: Some(tokens.into()), ..Storage::clone(self) })
    }

    /// Reads a URL. A bare absolute path is on the default file system.
    pub fn locate(&self, text: &str) -> Result<Location> {
        Location::parse(text, self.keys.get(DEFAULT_FS).map_or("file:///", String::as_str))
    }

    /// HDFS is told that the caller is `user`, or else the process's own. It may block on a name lookup.
    pub fn open(&self, location: &Location, user: Option<&str>) -> Result<Store> {
        Ok(Store(match location.scheme {
            Scheme::File => Kind::Local,
            Scheme::Http => Kind::Http(location.url.clone()),
            Scheme::Hdfs if let Some(tokens) = self.tokens.clone() => Kind::Delegated(
                Delegate { keys: self.keys.clone(), authority: location.url.authority().into(), tokens }.into(),
            ),
            Scheme::Hdfs => {
                Kind::Hdfs(hdfs::connect(&self.keys, location.url.authority(), user, self.login.as_ref())?.into())
            }
            Scheme::S3 => {
                let (name, mut buckets) =
                    (location.url.authority(), self.buckets.lock().unwrap_or_else(PoisonError::into_inner));
                let bucket = buckets.get(name).cloned().map_or_else(|| s3::connect(&self.keys, name), Ok)?;
                if buckets.len() < s3::MAX_KEPT {
                    buckets.insert(name.to_owned(), bucket.clone());
                }
                Kind::S3(bucket)
            }
        }))
    }
}

impl Store {
    /// A file with its content, or a folder with none. An HTTP store has only the file at its URL.
    pub async fn read(&self, path: &str) -> Result<(Entry, Option<Content>)> {
        match &self.0 {
            Kind::Local => local::read(path).await,
            Kind::Http(url) => http::read(url).await,
            Kind::S3(bucket) => s3::read(bucket, path).await,
            Kind::Delegated(delegate) => {
                let (mut entries, content) = delegate.call(Action::Read, path, None).await?;
                let entry = entries.pop().unwrap_or_default();
                let content = (!entry.folder).then_some(content);
                Ok((entry, content))
            }
            Kind::Hdfs(client) => hdfs::read(client, path).await,
        }
    }

    /// The permission bits of a file or a folder in HDFS.
    pub async fn mode(&self, path: &str) -> Result<Option<u32>> {
        match &self.0 {
            Kind::Delegated(delegate) => {
                Ok(delegate.call(Action::Mode, path, None).await?.0.pop().and_then(|it| it.mode))
            }
            Kind::Hdfs(client) => Ok(Some(client.get_file_info(path).await?.permission.into())),
            Kind::Local | Kind::Http(_) | Kind::S3(_) => Ok(None),
        }
    }

    /// What a folder holds, by name. One that does not exist holds nothing.
    pub async fn list(&self, path: &str) -> Result<Vec<Entry>> {
        let mut entries = match &self.0 {
            Kind::Local => local::list(path).await?,
            Kind::Http(_) => bail!("HTTP has no folders"),
            Kind::S3(bucket) => s3::list(bucket, path).await?,
            Kind::Delegated(delegate) => delegate.call(Action::List, path, None).await?.0,
            Kind::Hdfs(client) => hdfs::list(client, path).await?,
        };
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Writes a file that only its owner and group can read, and the folders above it. It has its name only once it is
    /// whole, and until then may be seen with `.tmp` after it. A local file is given to `uid`.
    async fn write(&self, path: &str, content: Content, uid: Option<u32>) -> Result<()> {
        match &self.0 {
            Kind::Local => local::write(path, content, uid).await,
            Kind::Http(_) => bail!("files cannot be written over HTTP"),
            Kind::S3(bucket) => s3::write(bucket, path, content).await,
            Kind::Delegated(delegate) => delegate.call(Action::Write, path, Some(content)).await.map(drop),
            Kind::Hdfs(client) => hdfs::write(client, path, content).await,
        }
    }

    /// Makes a folder in which every user may make their own, unless it exists.
    async fn share(&self, path: &str) -> Result<()> {
        match &self.0 {
            Kind::Delegated(delegate) => delegate.call(Action::Share, path, None).await.map(drop),
            Kind::Hdfs(client) => hdfs::share(client, path).await,
            Kind::Local | Kind::Http(_) | Kind::S3(_) => Ok(()),
        }
    }

    /// Removes a file or an empty folder.
    async fn remove(&self, path: &str) -> Result<()> {
        match &self.0 {
            Kind::Local => local::remove(path).await,
            Kind::Http(_) => bail!("files cannot be removed over HTTP"),
            Kind::S3(bucket) => s3::remove(bucket, path).await,
            Kind::Delegated(delegate) => delegate.call(Action::Remove, path, None).await.map(drop),
            Kind::Hdfs(client) => Ok(client.delete(path, false).await.map(drop)?),
        }
    }
}

/// In milliseconds since 1970.
pub fn millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

fn last_name(path: &str) -> String {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned()
}
