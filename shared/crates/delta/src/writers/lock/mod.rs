//! The DynamoDB lock of Spark's `S3DynamoDBLogStore`, and of delta-rs up to its Python release 1.6.0.
//!
//! Such a writer *claims* a version in a lock table, and then copies its commit into the log without
//! a condition. So a commit that we make beside the lock can be overwritten, or overwrite theirs.

mod check;
mod protocol;
mod signs;
mod spelling;
mod temp_files;

pub use self::check::check_writers;
pub use self::protocol::Lock;
pub use self::signs::refuse_undeclared_lock;
pub use self::temp_files::expired_temp_files;
