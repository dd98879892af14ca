//! Turning what a user types into a store and a key.

use std::path::PathBuf;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::{LocalStore, S3Store, Store, StoreId, aws_config, split_s3_url};
use crate::error::{Error, Result};

/// A prefix of a store.
#[derive(Clone)]
pub struct Folder {
    pub store: Arc<dyn Store>,
    /// Empty, or ending in `/`.
    pub prefix: String,
}

impl Folder {
    pub fn new(store: Arc<dyn Store>, key: &str) -> Self {
        let key = key.trim_matches('/');
        Self {
            store,
            prefix: if key.is_empty() {
                String::new()
            } else {
                format!("{key}/")
            },
        }
    }

    /// Opens an S3 URL, a `file:` URL or a path to an existing folder.
    pub async fn open(location: &str) -> Result<Self> {
        if let Some((bucket, key)) = split_s3_url(location.trim()) {
            if bucket.is_empty() {
                return Err(Error::usage("the URL has no bucket")
                    .with_remedy("write s3://BUCKET/PATH")
                    .about(location));
            }
            return Ok(Self::new(
                Arc::new(S3Store::new(&aws_config().await, bucket)?),
                key,
            ));
        }
        let path = local_path(location)?.canonicalize().map_err(|error| {
            Error::not_a_table(format!("cannot open the folder: {error}"))
                .with_remedy("check the path")
                .about(location)
        })?;
        let key = path.to_str().ok_or_else(|| {
            Error::usage("the path is not UTF-8")
                .with_remedy("rename it")
                .about(location)
        })?;
        Ok(Self::new(Arc::new(LocalStore), key))
    }

    /// Another folder of the same store. `prefix` is empty, or ends in `/`.
    pub fn at(&self, prefix: impl Into<String>) -> Self {
        Self {
            store: self.store.clone(),
            prefix: prefix.into(),
        }
    }

    pub fn key(&self, relative: &str) -> String {
        format!("{}{relative}", self.prefix)
    }

    /// What rules match: the key in a bucket, or the path under a local `root`.
    pub fn path_for_rules(&self, root: &Self) -> &str {
        let under_root = self
            .prefix
            .strip_prefix(&root.prefix)
            .filter(|_| *self.store.id() == StoreId::Local);
        under_root.unwrap_or(&self.prefix).trim_end_matches('/')
    }

    pub fn url(&self) -> String {
        self.store.url(self.prefix.trim_end_matches('/'))
    }
}

fn local_path(location: &str) -> Result<PathBuf> {
    match location.split_once(':') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = rest
                .strip_prefix("//localhost")
                .or(rest.strip_prefix("//"))
                .unwrap_or(rest);
            Ok(percent_decode_str(path).decode_utf8_lossy().as_ref().into())
        }
        Some((scheme, rest)) if rest.starts_with("//") => {
            Err(Error::usage(format!("{scheme}:// is not supported"))
                .with_remedy("give an s3:// URL or a folder")
                .about(location))
        }
        _ => Ok(location.into()),
    }
}
