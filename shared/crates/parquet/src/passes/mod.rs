//! Takes a rewrite through its inputs, and chooses the path for each column.

mod assemble;
mod batch;
mod ordered;
mod run;
