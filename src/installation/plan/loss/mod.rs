//! Everything that a run may delete or lose is decided in this folder, and nowhere else.
//!
//! | What may go | When | Where that is decided |
//! |---|---|---|
//! | Nothing at all | Flux is another's, or is forgotten, handed over or protected | `uninstall` |
//! | Flux's controllers in our namespace, with their ReplicaSets and pods | A destroy, or an update that drops one | `controllers` |
//! | Their accounts, Flux's CRDs with their objects, and all that is ours | A destroy; in an update, its `extent` | `teardown`, less what `spare` keeps |
//! | Others' finalizers on the objects of those CRDs | The same | `teardown` |
//! | What Flux has deployed | `on_destroy = "drain"` | `drain` |
//! | Flux's namespace with its contents | A destroy of `flux_bootstrap_git` | `namespace` |
//! | An object whose immutable field changes, and variables | An update | `update` |
//! | What Flux prunes after a change to a source or a deployer | An update | `moves` |
//! | Another installer's fields, and those added by hand | An adoption, and `strict_drift` | `fields` |
//! | Objects and settings in the files that we replace or remove | A commit | `commit` |
//!
//! Each look of a run asks these again, and `announced` stops the run at a loss of which the first look did not tell.

pub mod announced;
pub mod commit;
pub mod controllers;
pub mod drain;
pub mod extent;
pub mod fields;
pub mod moves;
pub mod namespace;
pub mod spare;
pub mod teardown;
pub mod uninstall;
pub mod update;
