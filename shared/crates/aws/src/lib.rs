//! The pipeline on AWS: Lambda's events, SQS, CloudWatch's metrics and the deployed stack.

mod events;
mod handlers;
mod metrics;
mod sqs;
mod stack;

pub use self::handlers::Functions;
pub use self::stack::StackDescription;
