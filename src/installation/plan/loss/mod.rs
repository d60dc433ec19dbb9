//! What a run of either bootstrap resource may delete or lose is decided in this folder.
//!
//! | What may go | When | Where that is decided |
//! |---|---|---|
//! | Nothing at all | Flux is another's, or is forgotten, handed over or protected | `uninstall` |
//! | Flux's controllers in our namespace, with their ReplicaSets and pods | A destroy, or an update that drops one | `controllers` |
//! | Their accounts, Flux's CRDs with their objects, the inventory, the Namespace's guard, and what is ours | A destroy; in an update, its `extent` | `teardown`, less what `spare` keeps |
//! | Flux's finalizers on its own kinds, and others' where the CRD goes | The same | `teardown` |
//! | What Flux has deployed, even from a root with `prune: false`; with `delete_claims`, its claims | A destroy with `on_destroy = "drain"`, but no replacement | `drain` |
//! | Flux's namespace with its contents | A destroy of `flux_bootstrap_git` | `namespace` |
//! | An object whose immutable field changes, variables, and the workloads of a deployer that leaves `manifests` | An apply | `update`, `extent` |
//! | What Flux prunes after a change to a source or a deployer | An apply | `moves` |
//! | Another installer's fields, and those added by hand | An adoption, and `strict_drift` | `fields` |
//! | Flux's three files in Git, with their objects, settings and comments | An apply replaces them; a destroy or a new path removes them | `commit` |
//!
//! Each look of a run asks these again, and `announced` stops the run at a loss of which the first look did not tell.
//! They rest on `ownership.rs`, which says what is ours, and `intent.rs`, which says what the run is for.
//! `Hazard::deletes_workloads` says which losses `deletion_protection` refuses.

pub mod announced;
pub mod commit;
pub mod controllers;
pub mod drain;
pub mod extent;
pub mod fields;
pub mod moves;
pub mod namespace;
mod settings;
pub mod spare;
pub mod teardown;
pub mod uninstall;
pub mod update;
