//! The one error type, sorted by what the caller should do about it.

use std::fmt::Display;

use crate::text::{abridged, printable};

/// What went wrong, as far as it decides the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag, setting or message is wrong. Correct it.
    Usage,
    /// There is no Delta table at the location.
    NotATable,
    /// Dredger will not work on this table as it is, and has left it untouched.
    Refused,
    /// A file is missing, corrupt or beyond a limit. Trying again will not help.
    Damaged,
    /// A request failed, or the table changed under it. Trying again may help.
    Transient,
    /// The time limit passed.
    OutOfTime,
}

/// A failure whose message names the table, the file or setting, and the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", printable(.message))]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What went wrong, as far as it decides the remedy.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn not_a_table(message: impl Display) -> Self {
        Self::new(ErrorKind::NotATable, message)
    }

    pub(crate) fn refused(message: impl Display) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn damaged(message: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, message)
    }

    pub(crate) fn transient(message: impl Display) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    pub(crate) fn out_of_time() -> Self {
        Self::new(ErrorKind::OutOfTime, "the time limit passed; allow more time")
    }

    /// Puts the table, file or setting that the error concerns before its message.
    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self::new(self.kind, format!("{subject}: {}", self.message))
    }

    pub(crate) fn with_remedy(self, remedy: &str) -> Self {
        Self::new(self.kind, format!("{}; {remedy}", self.message))
    }

    /// Whether the same request would fail in the same way.
    pub(crate) fn is_permanent(&self) -> bool {
        !matches!(self.kind, ErrorKind::Transient | ErrorKind::OutOfTime)
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::damaged(error)
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::damaged(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::damaged(format!("invalid JSON: {error}"))
    }
}

/// A file that could not be handled, while the rest of the work went on.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// The file, as the log or the listing spells it.
    pub file: String,
    /// The cause and the remedy.
    pub error: String,
}

impl Failure {
    pub(crate) fn new(file: impl Into<String>, error: impl Display) -> Self {
        Self { file: abridged(file.into()), error: abridged(error.to_string()) }
    }
}
