//! Owns the store that is a bucket of S3, or of a server like it. The keys are those of Hadoop's S3A.

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use tokio::io::AsyncWriteExt;

use crate::{Content, Entry, http, last_name};

/// Jobs name the buckets, so only so many connections are kept.
pub const MAX_KEPT: usize = 64;

pub fn connect(keys: &BTreeMap<String, String>, bucket: &str) -> Result<AmazonS3> {
    let key = |name: &str| keys.get(&format!("fs.s3a.bucket.{bucket}.{name}")).or(keys.get(&format!("fs.s3a.{name}")));
    let flag = |name, default| key(name).map_or(default, |value| value.eq_ignore_ascii_case("true"));
    let options =
        ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(http::READ_TIMEOUT);
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_client_options(options)
        .with_retry(RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..Default::default() });

    if let Some(endpoint) = key("endpoint") {
        let scheme = if flag("connection.ssl.enabled", true) { "https" } else { "http" };
        let (scheme, host) = endpoint.split_once("://").unwrap_or((scheme, endpoint));
        let is_address = host.starts_with('[')
            || host.split(':').next().is_some_and(|host| host.parse::<std::net::Ipv4Addr>().is_ok());
        builder = match flag("path.style.access", false) || is_address {
            true => builder.with_endpoint(format!("{scheme}://{host}")),
            false => {
                builder.with_endpoint(format!("{scheme}://{bucket}.{host}")).with_virtual_hosted_style_request(true)
            }
        };
    }
    builder = key("endpoint.region").into_iter().fold(builder, AmazonS3Builder::with_region);

    // With no keys, the library would ask the cloud for the machine's role, and lend that to every job.
    let provider = key("aws.credentials.provider").map_or("", String::as_str);
    builder = match key("access.key").zip(key("secret.key")) {
        Some((id, secret)) => {
            let builder = builder.with_access_key_id(id).with_secret_access_key(secret);
            key("session.token").into_iter().fold(builder, AmazonS3Builder::with_token)
        }
        None if provider.contains("Anonymous") => builder.with_skip_signature(true),
        None if env::var_os("AWS_ACCESS_KEY_ID").is_some() => builder,
        None if ["Instance", "WebIdentity", "Container"].iter().any(|role| provider.contains(role)) => builder,
        None => bail!(
            "there are no credentials for S3; set fs.s3a.access.key and fs.s3a.secret.key, or name a role's provider \
             in fs.s3a.aws.credentials.provider"
        ),
    };
    http::choose_cryptography();
    Ok(builder.build()?)
}

fn entry(object: &ObjectMeta) -> Entry {
    let modified = object.last_modified.timestamp_millis().try_into().ok();
    Entry { name: last_name(object.location.as_ref()), modified, ..Entry::default() }
}

fn folder(path: &str) -> Entry {
    Entry { name: last_name(path), folder: true, ..Entry::default() }
}

pub async fn read(bucket: &AmazonS3, path: &str) -> Result<(Entry, Option<Content>)> {
    let found = match bucket.get(&Path::parse(path)?).await {
        Err(object_store::Error::NotFound { .. }) => None,
        found => Some(found?),
    };
    // Some servers give a folder as an empty object.
    let may_be_folder = found.as_ref().is_none_or(|found| found.meta.size == 0);
    if may_be_folder && list(bucket, path).await.is_ok_and(|entries| !entries.is_empty()) {
        return Ok((folder(path), None));
    }
    let Some(found) = found else { bail!("there is no such object") };
    Ok((entry(&found.meta), Some(found.into_stream().err_into().boxed())))
}

pub async fn list(bucket: &AmazonS3, path: &str) -> Result<Vec<Entry>> {
    let path = Path::parse(path)?;
    let found = bucket.list_with_delimiter(Some(&path)).await?;
    // Hadoop marks a folder with an empty object of its name.
    let files = found.objects.iter().filter(|object| object.location != path).map(entry);
    Ok(files.chain(found.common_prefixes.iter().map(|prefix| folder(prefix.as_ref()))).collect())
}

pub async fn write(bucket: &AmazonS3, path: &str, mut content: Content) -> Result<()> {
    let mut writer = BufWriter::new(std::sync::Arc::new(bucket.clone()), Path::parse(path)?).with_max_concurrency(2);
    let copied = async {
        while let Some(bytes) = content.try_next().await? {
            writer.put(bytes).await?;
        }
        anyhow::Ok(())
    };
    match copied.await {
        Ok(()) => Ok(writer.shutdown().await?),
        failed => {
            _ = writer.abort().await;
            failed
        }
    }
}

pub async fn remove(bucket: &AmazonS3, path: &str) -> Result<()> {
    match bucket.delete(&Path::parse(path)?).await {
        Err(object_store::Error::NotFound { .. }) => Ok(()),
        removed => Ok(removed?),
    }
}
