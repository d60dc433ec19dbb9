//! What Flux is made of, and how its options shape that: no I/O and no clock.

pub mod deployed;
pub mod files;
pub mod names;
mod options;
mod pod;
mod profile;
mod render;
pub mod sync;
mod version;

pub use options::Options;
pub use pod::{image, images, restart_with_accounts};
pub use profile::{Profile, Size};
pub use render::{Bundle, Error, render};
pub use version::{Feature, Version};
