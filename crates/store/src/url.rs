//! The address of a state store, as `--state` gives it.

use std::fmt;
use std::str::FromStr;

use kelson_protocol::state::Location;

use crate::Error;

/// `s3://BUCKET[/PREFIX]`: the place under which each cluster has a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreUrl {
    pub bucket: String,
    /// The path inside the bucket, with no slash at either end. It may be empty.
    pub prefix: String,
}

impl StoreUrl {
    /// The store that holds `config_base`, which by kOps' convention ends in the cluster's name.
    pub fn of_config_base(config_base: &str, cluster: &str) -> Result<Self, Error> {
        let mut url: Self = config_base.parse()?;
        let (parent, last) = url.prefix.rsplit_once('/').unwrap_or(("", &url.prefix));
        if last == cluster {
            url.prefix = parent.to_owned();
        }
        Ok(url)
    }

    /// Where this store keeps `cluster`, given the bucket's region.
    pub fn location(&self, cluster: &str, region: &str) -> Location {
        let Self { bucket, prefix } = self.clone();
        Location { bucket, region: region.to_owned(), prefix, cluster: cluster.to_owned() }
    }

    pub fn key(&self, path: &str) -> String {
        if self.prefix.is_empty() { path.to_owned() } else { format!("{}/{path}", self.prefix) }
    }
}

impl FromStr for StoreUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bad = || Error::BadUrl(text.to_owned());
        let path = text.trim().strip_prefix("s3://").ok_or_else(bad)?;
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        let parts: Vec<_> = prefix.split('/').filter(|part| !part.is_empty()).collect();
        let bucket_is_sound = (3..=255).contains(&bucket.len())
            && bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        // The prefix ends up in policies, where these would be wildcards or variables.
        let prefix_is_sound = !prefix.chars().any(|c| c.is_control() || "*?$".contains(c))
            && kelson_text::late::refuse(prefix).is_ok()
            && !parts.iter().any(|part| matches!(*part, "." | ".."));
        if !(bucket_is_sound && prefix_is_sound) {
            return Err(bad());
        }
        Ok(Self { bucket: bucket.to_owned(), prefix: parts.join("/") })
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.prefix.is_empty() { "" } else { "/" };
        write!(f, "s3://{}{slash}{}", self.bucket, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slashes_are_normalised() {
        for (given, normal) in
            [("s3://state/", "s3://state"), ("s3://state//a/b/", "s3://state/a/b")]
        {
            assert_eq!(given.parse::<StoreUrl>().unwrap().to_string(), normal);
        }
    }

    #[test]
    fn other_stores_and_wildcards_are_refused() {
        for bad in [
            "",
            "state",
            "gs://state",
            "s3://",
            "s3://a b",
            "s3://state/*",
            "s3://state/../x",
            "s3://state/\u{FDD0}",
        ] {
            assert!(bad.parse::<StoreUrl>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_config_base_loses_only_its_own_cluster() {
        let store = |base| StoreUrl::of_config_base(base, "a.example.com").unwrap().to_string();
        assert_eq!(store("s3://state/a.example.com"), "s3://state");
        assert_eq!(store("s3://state/team/a.example.com/"), "s3://state/team");
        assert_eq!(store("s3://state/data.example.com"), "s3://state/data.example.com");
    }
}
