//! What Flux is made of, and how its options shape that: no I/O and no clock.

pub mod names;
mod options;
mod pod;
mod render;
mod version;

pub use options::Options;
pub use pod::{image, images};
pub use render::{Bundle, Error, render};
pub use version::Version;
