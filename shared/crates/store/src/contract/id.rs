//! Which store a key belongs to.

use dredger_base::password_in;

pub const AZURE_DOMAIN: &str = "core.windows.net";
pub const ONELAKE_DOMAIN: &str = "fabric.microsoft.com";

/// A bucket, a container, or the local filesystem. Two stores with equal ids hold the same objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StoreId {
    Local,
    S3 {
        bucket: String,
    },
    Gcs {
        bucket: String,
    },
    /// On OneLake the container is a workspace.
    Azure {
        container: String,
        /// `None` where the URL leaves the account to the environment.
        account: Option<AzureAccount>,
    },
}

/// A storage account, as a host name gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AzureAccount {
    pub name: String,
    /// [`AZURE_DOMAIN`] or [`ONELAKE_DOMAIN`].
    pub domain: &'static str,
}

impl AzureAccount {
    /// `None` for any other host, which must never be sent credentials.
    fn of_host(host: &str) -> Option<Self> {
        let host = host.to_lowercase();
        let (name, rest) = host.split_once('.')?;
        let domain = rest.strip_prefix("dfs.").or(rest.strip_prefix("blob."))?;
        let mut known = [AZURE_DOMAIN, ONELAKE_DOMAIN].into_iter();
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
        Some(Self {
            name: name.chars().all(is_name).then(|| name.into())?,
            domain: known.find(|known| *known == domain)?,
        })
    }
}

fn split_at_slash(text: &str) -> (&str, &str) {
    text.split_once('/').unwrap_or((text, ""))
}

impl StoreId {
    /// The store and the key of a URL that names a bucket or a container.
    pub fn split_url(url: &str) -> Option<(Self, &str)> {
        if let Some((bucket, key)) = split_s3_url(url) {
            let bucket = bucket.into();
            return Some((Self::S3 { bucket }, key));
        }
        let (scheme, rest) = url.split_once("://")?;
        let (authority, key) = split_at_slash(rest);
        match scheme.to_lowercase().as_str() {
            "gs" => {
                let bucket = authority.into();
                Some((Self::Gcs { bucket }, key))
            }
            "az" | "azure" | "abfs" | "abfss" => match authority.rsplit_once('@') {
                Some((container, host)) => {
                    let account = AzureAccount::of_host(host)?;
                    Some((Self::azure(container, Some(account)), key))
                }
                None if authority.contains('.') => None,
                None => Some((Self::azure(authority, None), key)),
            },
            "https" => {
                let account = AzureAccount::of_host(authority)?;
                let (container, key) = split_at_slash(key);
                Some((Self::azure(container, Some(account)), key))
            }
            _ => None,
        }
    }

    fn azure(container: &str, account: Option<AzureAccount>) -> Self {
        // A workspace's name can hold spaces, and no container's holds a percent sign.
        let container = percent_encoding::percent_decode_str(container).decode_utf8_lossy();
        Self::Azure {
            container: container.into(),
            account,
        }
    }

    /// The store and the key of a URL, or else of a local path.
    pub fn split_location(location: &str) -> (Self, &str) {
        Self::split_url(location).unwrap_or((Self::Local, location))
    }

    /// The name of the bucket or container, or `None` for the local filesystem.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::S3 { bucket } | Self::Gcs { bucket } => Some(bucket),
            Self::Azure { container, .. } => Some(container),
        }
    }

    /// Whether the two would be one store if they had the same name.
    pub fn shares_names_with(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Azure { account: ours, .. },
                Self::Azure {
                    account: theirs, ..
                },
            ) => ours.is_none() || theirs.is_none() || ours == theirs,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// Whether the two are one store, or could be since a URL has left the account unsaid.
    pub fn may_be(&self, other: &Self) -> bool {
        self.name() == other.name() && self.shares_names_with(other)
    }

    pub fn url(&self, key: &str) -> String {
        match self {
            Self::Local => format!("/{key}"),
            Self::S3 { bucket } => format!("s3://{bucket}/{key}"),
            Self::Gcs { bucket } => format!("gs://{bucket}/{key}"),
            Self::Azure { container, account } => match account {
                None => format!("az://{container}/{key}"),
                Some(AzureAccount { name, domain }) => {
                    format!("abfss://{container}@{name}.dfs.{domain}/{key}")
                }
            },
        }
    }

    /// A folder that stands for this store among others, such as `s3/my-lake/`.
    pub fn as_folder(&self) -> String {
        match self {
            Self::Local => "local/".into(),
            _ => self.url("").replace("://", "/"),
        }
    }
}

/// The bucket and key of an `s3://`, `s3a://` or `s3n://` URL.
pub fn split_s3_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let is_s3 = ["s3", "s3a", "s3n"]
        .iter()
        .any(|known| scheme.eq_ignore_ascii_case(known));
    // Hadoop once took `KEY:SECRET@` before the bucket.
    let after_password = password_in(rest).map_or(0, |password| password.end + 1);
    is_s3.then(|| split_at_slash(&rest[after_password..]))
}

/// Resolves `.`, `..` and doubled slashes, as Hadoop and local filesystems do.
pub fn normalize(key: &str) -> String {
    let mut segments = Vec::new();
    for segment in key.split('/') {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop();
            }
            name => segments.push(name),
        }
    }
    segments.join("/")
}

pub fn file_name(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelled(url: &str) -> Option<String> {
        StoreId::split_url(url).map(|(store, key)| store.url(key))
    }

    #[test]
    fn every_spelling_of_a_store_gives_its_one_url() {
        let adls = "abfss://lake@acme.dfs.core.windows.net/a/b";
        let onelake = "abfss://My Sales@onelake.dfs.fabric.microsoft.com/x.Lakehouse/Tables/t";
        let cases = [
            ("GS://lake/a/b", "gs://lake/a/b"),
            ("abfs://lake/a/b", "az://lake/a/b"),
            ("azure://lake/a/b", "az://lake/a/b"),
            ("az://lake@ACME.blob.core.windows.net/a/b", adls),
            ("https://acme.blob.core.windows.net/lake/a/b", adls),
            (
                "https://onelake.dfs.fabric.microsoft.com/My%20Sales/x.Lakehouse/Tables/t",
                onelake,
            ),
        ];
        for (typed, expected) in cases {
            assert_eq!(respelled(typed).as_deref(), Some(expected));
            assert_eq!(respelled(expected).as_deref(), Some(expected));
        }
    }

    #[test]
    fn another_host_is_no_store() {
        for url in [
            "abfss://lake@acme.dfs.core.windows.net.example/t",
            "abfss://acme.dfs.core.windows.net/lake/t",
            "https://example#.blob.core.windows.net/lake/t",
            "https://example.com/lake/t",
            "wasbs://lake@acme.blob.core.windows.net/t",
        ] {
            assert_eq!(respelled(url), None, "{url}");
        }
    }
}
