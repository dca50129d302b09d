//! Opens the repository that an image is in.

use anyhow::Result;
use heddle_registry::{Access, Logins, Reference, Repository};

use crate::blocking;

/// Gives the tag or digest too. The executor has already completed a short name, and the host is what it was granted.
pub async fn open(reference: &str, logins: &[Logins]) -> Result<(Repository, String)> {
    let reference = Reference::parse(reference)?;
    let client = blocking(heddle_filesystems::http_client).await?;
    Ok((Repository::new(client.clone(), reference, logins, Access::Pull)?, reference.version.into()))
}
