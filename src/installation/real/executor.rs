//! The one way in which a run writes to its cluster.

use crate::{
    cluster::{Fence, Query, Writer},
    installation::step::Finalizers,
    operation::Operation,
};

#[derive(Clone, Copy)]
pub(super) struct Executor<'a> {
    pub op: &'a Operation,
    pub writer: Writer<'a>,
}

impl<'a> Executor<'a> {
    #[expect(clippy::disallowed_methods, reason = "this is the executor")]
    pub(super) fn new(op: &'a Operation) -> Self {
        Self { op, writer: op.cluster.writer() }
    }

    pub(super) fn behind(self, fence: &'a Fence) -> Self {
        Self { writer: self.writer.behind(fence), ..self }
    }
}

/// Gives the list that has the objects which are to lose their finalizers.
pub(super) fn scope_of(finalizers: &Finalizers) -> Query {
    finalizers.only_in.as_deref().map_or(Query::default(), Query::within)
}
