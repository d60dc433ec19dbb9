//! Acting: the only code that writes to a cluster for an installation. It takes the steps that `plan` has chosen, and
//! where the cluster moves on under it, it observes and asks `plan` again.

mod apply;
mod drain;
mod install;
mod inventory;
mod migrate;
mod namespaces;
mod rehearsal;
mod sync;
mod teardown;
mod under_way;

use super::plan::Finalizers;
use crate::{
    cluster::{Query, Writer},
    operation::Operation,
};

#[derive(Clone, Copy)]
pub(super) struct Executor<'a> {
    op: &'a Operation,
    writer: Writer<'a>,
}

impl<'a> Executor<'a> {
    #[expect(clippy::disallowed_methods, reason = "this is the executor")]
    pub(super) fn new(op: &'a Operation) -> Self {
        Self { op, writer: op.cluster.writer() }
    }
}

/// Gives the list that has the objects which are to lose their finalizers.
fn scope_of(finalizers: &Finalizers) -> Query {
    finalizers.only_in.as_deref().map_or(Query::default(), Query::within)
}
