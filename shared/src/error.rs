//! The one error type, sorted by what the caller should do about it.

use std::fmt::{self, Display, Formatter};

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
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    /// The table, file or setting that it concerns, outermost first.
    subjects: Vec<String>,
    cause: String,
    /// What to do about it, most specific first.
    remedies: Vec<String>,
    topic: Option<Topic>,
}

/// A cause that some caller treats differently from the others of its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Topic {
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

impl std::error::Error for Error {}

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// What went wrong, as far as it decides the remedy.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What it concerns and its cause, without the remedy.
    pub(crate) fn problem(&self) -> String {
        let subjects = self.0.subjects.iter().map(|subject| format!("{subject}: "));
        printable(&without_passwords(
            &(subjects.collect::<String>() + &self.0.cause),
        ))
    }

    pub(crate) fn remedy(&self) -> Option<String> {
        let remedies = &self.0.remedies;
        (!remedies.is_empty()).then(|| printable(&without_passwords(&remedies.join("; "))))
    }

    pub(crate) fn topic(&self) -> Option<Topic> {
        self.0.topic
    }

    fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self(Box::new(Details {
            kind,
            subjects: Vec::new(),
            cause: cause.to_string(),
            remedies: Vec::new(),
            topic: None,
        }))
    }

    pub(crate) fn usage(cause: impl Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    pub(crate) fn not_a_table(cause: impl Display) -> Self {
        Self::new(ErrorKind::NotATable, cause)
    }

    pub(crate) fn refused(cause: impl Display) -> Self {
        Self::new(ErrorKind::Refused, cause)
    }

    pub(crate) fn damaged(cause: impl Display) -> Self {
        Self::new(ErrorKind::Damaged, cause)
    }

    pub(crate) fn transient(cause: impl Display) -> Self {
        Self::new(ErrorKind::Transient, cause)
    }

    pub(crate) fn out_of_time() -> Self {
        Self::new(ErrorKind::OutOfTime, "the time limit passed").with_remedy("allow more time")
    }

    /// Puts the table, file or setting that the error concerns before its message.
    pub(crate) fn about(mut self, subject: impl Display) -> Self {
        self.0.subjects.insert(0, subject.to_string());
        self
    }

    pub(crate) fn with_remedy(mut self, remedy: impl Display) -> Self {
        self.0.remedies.push(remedy.to_string());
        self
    }

    pub(crate) fn with_topic(mut self, topic: Topic) -> Self {
        self.0.topic = Some(topic);
        self
    }

    pub(crate) fn with_topic_if(self, applies: bool, topic: Topic) -> Self {
        if applies {
            self.with_topic(topic)
        } else {
            self
        }
    }

    /// Whether it only holds back a commit, so that the table is still read, and a dry run still made.
    pub(crate) fn is_hold(&self) -> bool {
        matches!(self.topic(), Some(Topic::UnprovenWriter | Topic::Waiting))
    }

    /// The same failure where it calls for another response, as when a wrong setting turns up in a table.
    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Whether it will go on failing until somebody changes the table or the credentials.
    pub(crate) fn is_forbidden(&self) -> bool {
        self.is_permanent() || self.topic() == Some(Topic::Denied)
    }

    /// Whether the same request would fail in the same way.
    pub(crate) fn is_permanent(&self) -> bool {
        !matches!(self.kind(), ErrorKind::Transient | ErrorKind::OutOfTime)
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
        Self {
            file: abridged(without_passwords(&file.into())),
            error: abridged(error.to_string()),
        }
    }
}
