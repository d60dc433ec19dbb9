//! What Flux is made of, and how its options shape that: no I/O and no clock.

pub mod contents;
mod controller;
pub mod deployed;
pub mod files;
pub mod guard;
pub mod inputs;
pub mod metadata;
pub mod names;
mod options;
pub mod pause;
mod pod;
mod profile;
mod render;
pub mod revision;
pub mod routine;
pub mod sync;
pub mod tuning;
pub mod variables;
mod version;
mod vocabulary;

pub use controller::{controller_of, is_support};
pub use options::Options;
pub use pod::{flag, image, images, pin_image, restart_with_accounts};
pub use profile::{
    Cloud, Identity, Profile, Proxy, Size, Storage, keep_identity_from_tenants, storage, unpatched_shards,
};
pub use render::{Bundle, Error, render};
pub use version::{Constraint, Feature, Gate, Since, Version};
pub use vocabulary::{vocabulary, vocabulary_of_release};
