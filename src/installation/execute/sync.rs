//! Holding the root Kustomization while its source changes, asking Flux to sync now, and knowing when it has.

use super::{Executor, install::Applied};
use crate::{
    cluster::{Address, Live},
    flux::names,
    installation::{
        Record, Spec, Wait,
        plan::{Method, Write},
    },
    manifest::{
        Object, Role,
        health::{self, Health},
    },
    operation::Error,
};

impl Executor<'_> {
    /// Suspends the root by our own apply, so that a run which dies here leaves drift for the next one to repair.
    /// Gives the write that resumes it.
    pub(super) async fn hold<'a>(self, root: Write<'a>, spec: &Spec, record: &Record) -> Result<Write<'a>, Error> {
        let mut held = root.document.object.clone();
        held.put(&["spec", "suspend"], true);
        // The CRDs have not been upgraded yet, and may serve the root only in an older version.
        let address = root.seen.as_ref().map_or(root.address.clone(), Live::address);
        held.put(&["apiVersion"], &*address.resource.api_version);
        let live = self.write(&Write { address, seen: root.seen.clone(), ..root }, &held, spec, record).await?;
        Ok(Write { seen: Some(live), method: Method::Apply, removes_additions: false, ..root })
    }

    pub(super) async fn resume<'a>(
        self,
        root: Write<'a>,
        spec: &Spec,
        record: &mut Record,
        applied: &mut Applied<'a>,
    ) -> Result<(), Error> {
        self.op.begin("waiting for the new source before the sync resumes");
        let source = applied.with_role(Role::Sync).next().map(Live::address);
        if let Some(source) = source {
            self.ask_to_reconcile(&source).await?;
            self.op.wait_until(&source, answered).await?;
        }
        let live = self.write(&root, &root.document.object, spec, record).await?;
        record.put_applied(root.document, &live);
        applied.objects.push((root.document, live));
        Ok(())
    }

    /// A sync is judged by generations and by our request, not by a revision, so a ref may move meanwhile. The
    /// Kustomization is asked only once its source has answered.
    pub(super) async fn sync(self, applied: &Applied<'_>, is_affected: bool, wait: Wait) -> Result<(), Error> {
        let mut sync: Vec<_> = applied.with_role(Role::Sync).collect();
        sync.sort_by_key(|live| live.is(names::KUSTOMIZATION));
        let is_ready = sync.iter().all(|live| health::of(live) == Health::Ready);
        if !is_affected && (is_ready || wait != Wait::Sync) {
            return Ok(());
        }
        if let Some(suspended) = sync.iter().find(|live| live["spec"]["suspend"] == true) {
            let detail = "Flux does not sync until it is resumed, so this apply did not wait for that.";
            self.op.warn(format!("{} is suspended", suspended.id()), detail);
            return Ok(());
        }
        self.op.begin("waiting for Flux to sync");
        for live in sync {
            self.ask_to_reconcile(&live.address()).await?;
            if wait == Wait::Sync {
                self.op.wait_until(&live.address(), answered).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn ask_to_reconcile(self, address: &Address) -> Result<(), Error> {
        self.writer.patch(address, &names::reconcile_request(jiff::Timestamp::now())).await?;
        Ok(())
    }
}

/// An older verdict, even `Stalled`, is not about our request.
fn answered(live: &Object) -> Health {
    match health::of(live) {
        verdict if names::has_answered(live) => verdict,
        Health::Ready => Health::Waiting("its controller has not yet answered our request to reconcile".into()),
        Health::Waiting(why) | Health::Failed(why) => Health::Waiting(why),
    }
}
