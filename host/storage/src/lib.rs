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
mod store;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use anyhow::Result;
use bytes::Bytes;
use futures_util::stream::BoxStream;
use heddle_config::Config;
use object_store::aws::AmazonS3;

use delegated::Delegate;
pub use delegated::call_if_asked;
pub use http::client as http_client;
pub use location::{Location, Scheme};
use store::Kind;
pub use store::Store;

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

/// In milliseconds since 1970.
pub fn millis(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

fn last_name(path: &str) -> String {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned()
}
