//! The name of something in a registry.

use crate::Error;

/// `HOST/NAME[:TAG][@DIGEST]`. A short name is not completed, so the host is the one that will be called.
///
/// `oci_spec`'s `Reference` would send a host with no dot in it to Docker Hub, and takes no IPv6 address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reference<'a> {
    pub host: &'a str,
    pub name: &'a str,
    /// The digest, or else the tag.
    pub version: &'a str,
}

impl Reference<'_> {
    pub fn parse(reference: &str) -> Result<Reference<'_>, Error> {
        let (host, rest) = reference.split_once('/').ok_or(Error::NoRegistry)?;
        let (named, digest) = rest.split_once('@').map_or((rest, None), |(named, digest)| (named, Some(digest)));
        let (name, tag) = named.split_once(':').unwrap_or((named, "latest"));
        // In a URL, `..` would lead to another repository than the one whose login was chosen.
        let is_word = |text: &str, more: &str| {
            !matches!(text, "" | "." | "..") && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let version = digest.unwrap_or(tag);
        let is_plain = is_word(host, ".-:[]")
            && name.split('/').all(|part| is_word(part, "._-"))
            && is_word(version, "._-:")
            && digest.is_none_or(|digest| digest.contains(':'));
        if is_plain { Ok(Reference { host, name, version }) } else { Err(Error::BadReference) }
    }

    pub fn is_by_digest(&self) -> bool {
        self.version.contains(':')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_pulled_from_the_host_that_it_names() {
        for (text, host, name, version) in [
            ("docker.io/library/ubuntu:24.04", "docker.io", "library/ubuntu", "24.04"),
            ("registry/team/a", "registry", "team/a", "latest"),
            ("[::1]:5000/a:1@sha256:ab", "[::1]:5000", "a", "sha256:ab"),
        ] {
            assert_eq!(Reference::parse(text).unwrap(), Reference { host, name, version });
        }
        for text in ["ubuntu", "host/", "me@host/a", "host/a?b", "host/a:", "host/a/../b", "host/a:..", "host/a@v1"] {
            assert!(Reference::parse(text).is_err(), "{text}");
        }
    }
}
