//! A component in a registry, in the CNCF's layout for Wasm OCI artifacts: a manifest, a config that lists the
//! component's imports and exports, and one layer.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::repository::body;
use crate::{Error, Repository, document};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
/// The layout requires a date. With a fixed one, the same artifact has the same digest whenever it is pushed.
const CREATED: &str = "1970-01-01T00:00:00Z";

pub struct Artifact {
    pub component: Vec<u8>,
    /// Those of its manifest.
    pub annotations: BTreeMap<String, String>,
}

/// What a push says of the component besides.
pub struct Outline {
    /// What a client such as ORAS saves it as.
    pub file_name: String,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
}

/// An index of images reads as one with no layers.
#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Descriptor>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: String,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    annotations: Option<BTreeMap<String, String>>,
}

impl Descriptor {
    fn of(media_type: &str, content: &[u8]) -> Descriptor {
        let size = content.len() as u64;
        Descriptor { media_type: media_type.into(), digest: digest(content), size, annotations: None }
    }
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(content))
}

fn check_form(digest: &str) -> Result<(), Error> {
    let hex = digest.strip_prefix("sha256:").unwrap_or_default();
    let is_sha256 = hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    if is_sha256 { Ok(()) } else { Err(Error::BadDigest(digest.into())) }
}

fn verify(content: Vec<u8>, expected: &str) -> Result<Vec<u8>, Error> {
    match digest(&content) {
        actual if actual == expected => Ok(content),
        actual => Err(Error::WrongDigest { expected: expected.into(), actual }),
    }
}

/// The component's layer, and the manifest's annotations.
fn read_manifest(content: &[u8], limit_bytes: u64) -> Result<(Descriptor, BTreeMap<String, String>), Error> {
    let Manifest { mut layers, annotations } =
        serde_json::from_slice(content).map_err(|_| Error::Malformed("manifest"))?;
    layers.retain(|layer| layer.media_type == LAYER_TYPE);
    let [layer] = <[Descriptor; 1]>::try_from(layers).map_err(|layers| Error::NotWasm { layers: layers.len() })?;
    check_form(&layer.digest)?;
    if layer.size > limit_bytes {
        return Err(Error::TooLarge { size_bytes: layer.size, limit_bytes });
    }
    Ok((layer, annotations.unwrap_or_default()))
}

impl Artifact {
    /// `version` is a tag or a manifest's digest. A component of more than `limit_bytes` is refused unread.
    pub async fn pull(repository: &Repository, version: &str, limit_bytes: u64) -> Result<Artifact, Error> {
        let manifest = if version.contains(':') {
            check_form(version)?;
            verify(document(repository.get("manifests", version).await?).await?, version)?
        } else {
            document(repository.get("manifests", version).await?).await?
        };
        let (layer, annotations) = read_manifest(&manifest, limit_bytes)?;
        let content = body(repository.get("blobs", &layer.digest).await?, layer.size).await?;
        Ok(Artifact { component: verify(content, &layer.digest)?, annotations })
    }

    /// Gives its manifest's digest. The tag moves only once all that the manifest names has arrived.
    pub async fn push(self, repository: &Repository, tag: &str, outline: Outline) -> Result<String, Error> {
        if tag.contains(':') {
            return Err(Error::PushByDigest);
        }
        let title = [("org.opencontainers.image.title".to_owned(), outline.file_name)];
        let layer = Descriptor { annotations: Some(title.into()), ..Descriptor::of(LAYER_TYPE, &self.component) };
        let config_text = json!({
            "created": CREATED,
            "architecture": "wasm",
            "os": "wasip2",
            "layerDigests": [layer.digest],
            "component": { "imports": outline.imports, "exports": outline.exports },
        })
        .to_string();
        let config = Descriptor::of(CONFIG_TYPE, config_text.as_bytes());
        repository.put_blob(&layer.digest, self.component.into()).await?;
        repository.put_blob(&config.digest, config_text.into()).await?;
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": config,
            "layers": [layer],
            "annotations": self.annotations,
        });
        let manifest = Bytes::from(manifest.to_string());
        repository.put_manifest(tag, MANIFEST_TYPE, manifest.clone()).await?;
        Ok(digest(&manifest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_must_name_one_component_of_a_bounded_size() {
        let layer = |kind: &str, digest: &str, size: u64| json!({"mediaType": kind, "digest": digest, "size": size});
        let good = digest(b"");
        let (wasm, tar) =
            (layer(LAYER_TYPE, &good, 1 << 20), layer("application/vnd.oci.image.layer.v1.tar", &good, 1));
        for (case, manifest, refusal) in [
            ("on the limit", json!({"layers": [wasm], "annotations": null}), None),
            ("beside other files", json!({"layers": [tar, wasm]}), None),
            ("an image", json!({"layers": [tar]}), Some("it has 0 layers")),
            ("an index", json!({"manifests": []}), Some("it has 0 layers")),
            ("two components", json!({"layers": [wasm, wasm]}), Some("it has 2 layers")),
            ("past the limit", json!({"layers": [layer(LAYER_TYPE, &good, (1 << 20) + 1)]}), Some("limit is 1 MiB")),
            ("a path for a digest", json!({"layers": [layer(LAYER_TYPE, "../../x", 1)]}), Some("not a SHA-256")),
            ("no manifest", json!("welcome"), Some("manifest is not as")),
        ] {
            match (read_manifest(manifest.to_string().as_bytes(), 1 << 20), refusal) {
                (Ok((layer, _)), None) => assert_eq!(layer.media_type, LAYER_TYPE, "{case}"),
                (Err(cause), Some(part)) => assert!(cause.to_string().contains(part), "{case}: {cause}"),
                (outcome, _) => panic!("{case}: {:?}", outcome.err()),
            }
        }
    }
}
