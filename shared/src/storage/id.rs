//! Which store a key belongs to.

/// A bucket, or the local filesystem. Two stores with equal ids hold the same objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StoreId {
    Local,
    S3 { bucket: String },
}

impl StoreId {
    /// The store and the key of a URL that names a bucket: `s3://`, `s3a://` or `s3n://`.
    pub fn split_url(url: &str) -> Option<(Self, &str)> {
        let (bucket, key) = split_s3_url(url)?;
        Some((
            Self::S3 {
                bucket: bucket.into(),
            },
            key,
        ))
    }

    /// The store and the key of a URL, or else of a local path.
    pub fn split_location(location: &str) -> (Self, &str) {
        Self::split_url(location).unwrap_or((Self::Local, location))
    }

    /// The bucket's name, or `None` for the local filesystem.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Local => None,
            Self::S3 { bucket } => Some(bucket),
        }
    }

    pub fn url(&self, key: &str) -> String {
        match self {
            Self::Local => format!("/{key}"),
            Self::S3 { bucket } => format!("s3://{bucket}/{key}"),
        }
    }

    /// A folder that stands for this store among others, such as `s3/my-lake/`.
    pub fn as_folder(&self) -> String {
        match self {
            Self::Local => "local/".into(),
            Self::S3 { bucket } => format!("s3/{bucket}/"),
        }
    }
}

/// The bucket and key of an `s3://`, `s3a://` or `s3n://` URL.
pub fn split_s3_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    let is_s3 = ["s3", "s3a", "s3n"]
        .iter()
        .any(|known| scheme.eq_ignore_ascii_case(known));
    is_s3.then(|| rest.split_once('/').unwrap_or((rest, "")))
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
