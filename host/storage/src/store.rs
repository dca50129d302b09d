//! Owns what can be done with a store, whichever kind it is.

use std::sync::Arc;

use anyhow::{Result, bail};
use object_store::aws::AmazonS3;

use crate::delegated::{Action, Delegate};
use crate::{Content, Entry, hdfs, http, local, s3};

/// One store, as one user. Paths are absolute, and not encoded.
#[derive(Clone)]
pub struct Store(pub(crate) Kind);

#[derive(Clone)]
pub(crate) enum Kind {
    Local,
    Http(reqwest::Url),
    S3(AmazonS3),
    Hdfs(Arc<hdfs_native::Client>),
    Delegated(Arc<Delegate>),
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
    pub(crate) async fn write(&self, path: &str, content: Content, uid: Option<u32>) -> Result<()> {
        match &self.0 {
            Kind::Local => local::write(path, content, uid).await,
            Kind::Http(_) => bail!("files cannot be written over HTTP"),
            Kind::S3(bucket) => s3::write(bucket, path, content).await,
            Kind::Delegated(delegate) => delegate.call(Action::Write, path, Some(content)).await.map(drop),
            Kind::Hdfs(client) => hdfs::write(client, path, content).await,
        }
    }

    /// Makes a folder in which every user may make their own, unless it exists.
    pub(crate) async fn share(&self, path: &str) -> Result<()> {
        match &self.0 {
            Kind::Delegated(delegate) => delegate.call(Action::Share, path, None).await.map(drop),
            Kind::Hdfs(client) => hdfs::share(client, path).await,
            Kind::Local | Kind::Http(_) | Kind::S3(_) => Ok(()),
        }
    }

    /// Removes a file or an empty folder.
    pub(crate) async fn remove(&self, path: &str) -> Result<()> {
        match &self.0 {
            Kind::Local => local::remove(path).await,
            Kind::Http(_) => bail!("files cannot be removed over HTTP"),
            Kind::S3(bucket) => s3::remove(bucket, path).await,
            Kind::Delegated(delegate) => delegate.call(Action::Remove, path, None).await.map(drop),
            Kind::Hdfs(client) => Ok(client.delete(path, false).await.map(drop)?),
        }
    }
}
