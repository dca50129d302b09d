//! Owns images: finding the manifest that a name stands for, and unpacking its layers into a root file system.

use std::collections::BTreeMap;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures_util::{StreamExt, TryStreamExt};
use heddle_registry::{Logins, Repository, document};
use heddle_runtime::agent::Image;
use oci_spec::image::{ANNOTATION_REF_NAME, Arch, Config, Os, Platform, Sha256Digest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::blocking;
use crate::files::{Cache, Held, Key, Rules, Scope, Staging, download, open_source, unpack_tar};
use crate::system::account::{Account, act_as};

const ROOTFS: &str = "rootfs";
const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
/// How many indexes may lead from one to the next.
const MAX_NESTING: usize = 4;

/// One image for this machine's kind of processor.
pub struct Manifest {
    digest: String,
    origin: Origin,
    layers: Vec<Descriptor>,
    /// What it says about running it.
    pub defaults: Config,
}

enum Origin {
    Registry(Repository),
    /// It is read with that user's rights.
    Layout(PathBuf, Option<Account>),
}

/// An index has only `manifests`, and a manifest the rest. Unlike `oci_spec`'s own types, this and the two below ask
/// for no field that goes unused, such as `size` or `rootfs`, so an image whose maker left one out still runs.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Configuration {
    config: Option<Config>,
}

/// `None` for a root file system, which needs no fetching.
pub async fn resolve(image: &Image, account: Option<&Account>, logins: &[Logins]) -> Result<Option<Manifest>> {
    let (origin, mut bytes, mut tag) = match image {
        Image::Rootfs(_) => return Ok(None),
        Image::Layout(dir, tag) => {
            let bytes = read_small(dir.join("index.json"), account.cloned()).await?;
            (Origin::Layout(dir.clone(), account.cloned()), bytes, tag.as_str())
        }
        Image::Registry(reference) => {
            let (repository, version) = super::registry::open(reference, logins).await?;
            let bytes = document(repository.get("manifests", &version).await?).await?;
            ensure!(
                !version.contains(':') || version == digest(Sha256::new_with_prefix(&bytes)),
                "its digest is wrong"
            );
            (Origin::Registry(repository), bytes, "")
        }
    };
    for _ in 0..MAX_NESTING {
        let Document { manifests, config, layers } = parse(&bytes)?;
        let Some(manifests) = manifests else {
            let Configuration { config } =
                parse(&origin.small("blobs", &config.context("it has no configuration")?).await?)?;
            if let Some(layer) = layers.iter().find(|layer| layer.media_type.ends_with("zstd")) {
                bail!("it has a layer of the type {:.80}, and only tar and gzip can be unpacked", layer.media_type);
            }
            let digest = digest(Sha256::new_with_prefix(&bytes));
            return Ok(Some(Manifest { digest, origin, layers, defaults: config.unwrap_or_default() }));
        };
        bytes = origin.small("manifests", choose(&manifests, std::mem::take(&mut tag))?).await?;
    }
    bail!("it has more than {MAX_NESTING} indexes within each other")
}

fn choose<'a>(manifests: &'a [Descriptor], tag: &str) -> Result<&'a Descriptor> {
    let architecture = Arch::default();
    let has_tag =
        |it: &&Descriptor| tag.is_empty() || it.annotations.get(ANNOTATION_REF_NAME).is_some_and(|name| name == tag);
    let fits = |it: &&Descriptor| {
        it.platform.as_ref().is_none_or(|it| *it.os() == Os::Linux && *it.architecture() == architecture)
    };
    ensure!(manifests.iter().any(|it| has_tag(&it)), "it has no image with the tag {tag:?}");
    manifests.iter().filter(has_tag).find(fits).with_context(|| format!("it has no image for linux/{architecture}"))
}

/// Gives the root file system, which belongs to `account` and lies where only the agent can reach it.
///
/// Submitters who share an account do not share a copy, since to know a manifest is no proof of the right to its layers.
pub async fn unpack(
    cache: &Arc<Cache>,
    manifest: Arc<Manifest>,
    submitter: &str,
    account: Option<&Account>,
) -> Result<(PathBuf, Held)> {
    let source = format!("{} for {submitter}", manifest.digest);
    let key = Key { scope: Scope::Images, uid: account.map(|account| account.uid), source };
    let held = cache.get(key, account, |staging| async move {
        staging.write(|tree| tree.folder(ROOTFS.as_ref(), 0o755)).await?;
        for layer in &manifest.layers {
            manifest.origin.apply(layer, &staging).await.with_context(|| format!("the layer {:.80}", layer.digest))?;
        }
        // A layer that could make it a link could lead the agent to mount any folder.
        staging.write(|tree| tree.folder(ROOTFS.as_ref(), 0o755)).await
    });
    held.await.map(|held| (held.folder.join(ROOTFS), held))
}

impl Origin {
    async fn small(&self, kind: &str, wanted: &Descriptor) -> Result<Vec<u8>> {
        let blob = wanted.blob()?;
        let bytes = match self {
            Origin::Registry(repository) => document(repository.get(kind, &wanted.digest).await?).await?,
            Origin::Layout(dir, account) => read_small(dir.join(blob), account.clone()).await?,
        };
        ensure!(
            digest(Sha256::new_with_prefix(&bytes)) == wanted.digest,
            "{} does not match its digest",
            wanted.digest
        );
        Ok(bytes)
    }

    async fn apply(&self, layer: &Descriptor, staging: &Staging) -> Result<()> {
        let (blob, expected, fetched) = (layer.blob()?, layer.digest.clone(), Path::new("layer"));
        let local = match self {
            Origin::Layout(dir, _) => Some(dir.join(blob)),
            Origin::Registry(repository) => {
                let content = repository.get("blobs", &layer.digest).await?.bytes_stream();
                download(staging, fetched.into(), content.map_err(|cause| cause.without_url().into()).boxed()).await?;
                None
            }
        };
        let unpack = move |tree: &mut crate::files::Tree| {
            // A copy, so that it cannot change between the check and the unpacking.
            local.map(|path| tree.file(fetched, 0o400, open_source(&path)?)).transpose()?;
            let (mut file, mut hasher) = (tree.take(fetched)?, Sha256::new());
            io::copy(&mut file, &mut hasher)?;
            ensure!(digest(hasher) == expected, "it does not match its digest");
            file.rewind()?;
            unpack_tar(tree, ROOTFS.as_ref(), file, Rules::Layer)
        };
        staging.write(unpack).await
    }
}

impl Descriptor {
    /// Its path in a layout.
    fn blob(&self) -> Result<PathBuf> {
        let digest = self.digest.strip_prefix("sha256:").and_then(|hex| hex.parse::<Sha256Digest>().ok());
        let digest = digest.with_context(|| format!("{:.80} is not a SHA-256 digest", self.digest))?;
        Ok(Path::new("blobs/sha256").join(digest.digest()))
    }
}

fn digest(hasher: Sha256) -> String {
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).context("it has a document that is not an OCI or a Docker one")
}

async fn read_small(path: PathBuf, account: Option<Account>) -> Result<Vec<u8>> {
    let read = |path: &Path| {
        anyhow::Ok(io::read_to_string(io::Read::take(open_source(path)?, MAX_DOCUMENT_BYTES))?.into_bytes())
    };
    blocking(move || act_as(account.as_ref(), || read(&path)).with_context(|| format!("cannot read {path:?}"))).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn dockers_own_documents_are_read() {
        let entry = |os: &str, architecture: &str, digit: &str| {
            let kind = "application/vnd.docker.distribution.manifest.v2+json";
            let platform = json!({"os": os, "architecture": architecture});
            json!({"mediaType": kind, "digest": format!("sha256:{}", digit.repeat(64)), "platform": platform})
        };
        let own = Arch::default().to_string();
        let list = json!({"manifests": [entry("unknown", "unknown", "0"), entry("windows", &own, "1"), entry("linux", &own, "a")]});
        let manifests = parse::<Document>(list.to_string().as_bytes()).unwrap().manifests.unwrap();
        assert_eq!(choose(&manifests, "").unwrap().blob().unwrap(), Path::new("blobs/sha256").join("a".repeat(64)));

        let config = br#"{"config": {"Hostname": "", "User": "", "Env": ["A=1"], "Cmd": null, "Volumes": null,
            "ExposedPorts": {"80/tcp": {}}, "Labels": null, "OnBuild": null}}"#;
        let config = parse::<Configuration>(config).unwrap().config.unwrap();
        assert_eq!((config.env(), config.cmd()), (&Some(vec!["A=1".to_owned()]), &None));
    }

    #[test]
    fn a_digest_cannot_lead_out_of_its_layout() {
        for digest in [format!("sha256:{}a", "../".repeat(21)), "sha256:".into(), format!("sha512:{}", "a".repeat(64))]
        {
            let descriptor: Descriptor = serde_json::from_value(json!({"digest": digest})).unwrap();
            assert!(descriptor.blob().is_err(), "{digest}");
        }
    }
}
