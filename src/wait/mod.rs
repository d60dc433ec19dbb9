//! Waiting for any object, reading fields of it, and exporting them.

mod export;
mod fields;
mod gate;
mod node;
mod plan;
mod reconcile;
mod sources;
mod tree;

pub use export::Export;
pub use fields::{Awaited, Reading, Values};
