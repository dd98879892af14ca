//! The one error type, sorted by what the caller should do about it.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use crate::text::{abridged, printable, without_passwords};

/// What went wrong, as far as it decides the remedy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag, setting or message is wrong. Correct it.
    Usage,
    /// There is no table at the location.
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
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// The table, file or setting that it concerns, outermost first.
    subjects: Vec<String>,
    cause: String,
    /// What to do about it, most specific first.
    remedies: Vec<String>,
    topic: Option<Topic>,
    /// The error of a library or of the system that it stands for.
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// A cause that some caller treats differently from the others of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// A column to order by has no minimum and maximum.
    MissingStatistics,
    /// A second reader has read the table differently.
    Disagreement,
    /// The table is of a format that needs a catalog.
    NeedsCatalog,
    /// The file is not a table's metadata, though it is named so. It may be a view's.
    NoTable,
    /// The credentials do not allow it.
    Denied,
    /// A part of the table's metadata is not there.
    Missing,
    /// A commit is held, because a writer might overwrite it.
    UnprovenWriter,
    /// A commit is held until something happens that needs no operator, such as a writer's next commit.
    Waiting,
}

impl Display for Error {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self.remedy() {
            Some(remedy) => write!(formatter, "{}; {remedy}", self.problem()),
            None => formatter.write_str(&self.problem()),
        }
    }
}

/// Programs print this when `main` fails, so it masks passwords as the message does.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

/// An error of a library or of the system.
pub trait SourceError: std::error::Error + Send + Sync + 'static {}
impl<E: std::error::Error + Send + Sync + 'static> SourceError for E {}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What went wrong, as far as it decides the remedy.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

// For Dredger's own crates. Its users only read errors.
#[doc(hidden)]
impl Error {
    /// What it concerns and its cause, without the remedy.
    pub fn problem(&self) -> String {
        let subjects = self.0.subjects.iter().map(|subject| format!("{subject}: "));
        printable(&without_passwords(
            &(subjects.collect::<String>() + &self.0.cause),
        ))
    }

    pub fn remedy(&self) -> Option<String> {
        let remedies = &self.0.remedies;
        (!remedies.is_empty()).then(|| printable(&without_passwords(&remedies.join("; "))))
    }

    pub fn topic(&self) -> Option<Topic> {
        self.0.topic
    }

    fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            subjects: Vec::new(),
            cause: cause.to_string(),
            remedies: Vec::new(),
            topic: None,
            source: None,
        }))
    }

    /// For `map_err`: an error in the words of its source, which it keeps.
    pub fn wrap<E: SourceError>(kind: ErrorKind) -> impl Fn(E) -> Self {
        move |source| Self::new(kind, &source).with_source(source)
    }

    pub fn with_source(mut self, source: impl SourceError) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    pub fn usage(cause: impl Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub fn not_a_table(cause: impl Display) -> Self {
        Self::new(ErrorKind::NotATable, cause)
    }

    pub fn refused(cause: impl Display) -> Self {
        Self::new(ErrorKind::Refused, cause)
    }

    pub fn damaged(cause: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, cause)
    }

    pub fn transient(cause: impl Display) -> Self {
        Self::new(ErrorKind::Transient, cause)
    }

    pub fn out_of_time() -> Self {
        Self::new(ErrorKind::OutOfTime, "the time limit passed").with_remedy("allow more time")
    }

    /// Puts the table, file or setting that the error concerns before its message.
    pub fn about(mut self, subject: impl Display) -> Self {
        self.0.subjects.insert(0, subject.to_string());
        self
    }

    pub fn with_remedy(mut self, remedy: impl Display) -> Self {
        self.0.remedies.push(remedy.to_string());
        self
    }

    pub fn with_topic(mut self, topic: Topic) -> Self {
        self.0.topic = Some(topic);
        self
    }

    pub fn with_topic_if(self, applies: bool, topic: Topic) -> Self {
        if applies {
            self.with_topic(topic)
        } else {
            self
        }
    }

    /// Whether it only holds back a commit, so that the table is still read, and a dry run still made.
    pub fn is_hold(&self) -> bool {
        matches!(self.topic(), Some(Topic::UnprovenWriter | Topic::Waiting))
    }

    /// The same failure where it calls for another response, as when a wrong setting turns up in a table.
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Whether it will go on failing until somebody changes the table or the credentials.
    pub fn is_forbidden(&self) -> bool {
        self.is_permanent() || self.topic() == Some(Topic::Denied)
    }

    /// Whether the same request would fail in the same way.
    pub fn is_permanent(&self) -> bool {
        !matches!(self.kind(), ErrorKind::Transient | ErrorKind::OutOfTime)
    }
}

impl From<parquet::errors::ParquetError> for Error {
    fn from(error: parquet::errors::ParquetError) -> Self {
        Self::damaged(&error).with_source(error)
    }
}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::damaged(&error).with_source(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::damaged(format!("invalid JSON: {error}")).with_source(error)
    }
}

/// A file that could not be handled, while the rest of the work went on.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The file, as the log or the listing spells it.
    pub file: String,
    /// The cause and the remedy.
    pub error: String,
}

impl Failure {
    #[doc(hidden)]
    pub fn new(file: impl Into<String>, error: impl Display) -> Self {
        Self {
            file: abridged(without_passwords(&file.into())),
            error: abridged(error.to_string()),
        }
    }
}
