//! The plan of a destroy or of a replacement, and the delete.

use super::{
    front::Front,
    state::{open, recognise, store},
    unapplied,
};
use crate::{
    free_text,
    installation::{self, Foresight, Goal, Intent, Mishap, OnDestroy, Record, Summary},
    provider::{configured::Flux, run, timeouts::Action},
    terraform::{Block, Call, Diagnostic, Stored, Value},
    words::bullets,
};

/// `planned` is null, unless a changed argument moves the installation to another namespace or cluster.
pub(super) async fn plan_delete<F: Front>(
    call: &Call<Flux>,
    stored: &mut Stored,
    planned: &Value,
) -> Result<(), Diagnostic> {
    if !planned.is_null() {
        let common = run::Common::read(planned);
        call.provider.notes.note_replaceable(&Value::map([("id", run::id(&common.cluster, &[&common.namespace]))]));
    }
    let mut record = open(stored)?;
    let has_successor = call.provider.notes.has_successor("Flux", stored);
    record.foresight = Foresight { has_successor, is_final: true, ..Foresight::default() };
    stored.private = record.to_bytes();
    if installation::intent_of(F::removal(&stored.state), &record) == Intent::HandOver {
        warn_of_successor(call, &record);
        return Ok(());
    }
    let configured = if planned.is_null() { unapplied::recall(&record, &stored.state) } else { planned.clone() };
    installation::check_unprotected(&record, F::removal(&stored.state))?;
    check_applied(&record, &unapplied::settings::<F>(&stored.state, &configured))?;
    preview::<F>(call, &stored.state, record.clone()).await?;
    // The CLI drops the warnings of this call where it goes on to plan a replacement.
    if planned.is_null() {
        record.foresight.told = call.report.digests_of_warnings();
        stored.private = record.to_bytes();
    }
    Ok(())
}

/// A create that takes the place of `old` looks the same as one that succeeds it under a new name. So this refuses
/// nothing, and leaves that to the delete, which only a replacement reaches with this private state.
pub(super) async fn plan_replacement<F: Front>(
    call: &Call<Flux>,
    old: &mut Stored,
    planned: &Value,
) -> Result<(), Diagnostic> {
    let mut record = open(old)?;
    unapplied::note::<F>(call, &record, &old.state, planned);
    let unapplied = unapplied::settings::<F>(&old.state, planned);
    // Where the new objects are not known yet, none is taken to be dropped.
    let applied = Summary::as_applied(&record).objects;
    let dropped = applied.into_keys().filter(|key| planned.get("objects").get(key).is_null()).collect();
    record.foresight = Foresight { is_replaced: true, dropped, unapplied, ..Foresight::default() };
    old.private = record.to_bytes();
    if let Err(refusal) = check_applied(&record, &record.foresight.unapplied) {
        call.report.add(refusal.into_warning());
    }
    preview::<F>(call, &old.state, record).await
}

pub(super) async fn delete<F: Front>(call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
    let mut record = open(stored)?;
    let told = record.foresight.told.clone();
    let result = uninstall::<F>(call, stored, &mut record).await;
    call.report.drop_warnings(&told);
    stored.private = store(Value::Null, &record).private;
    result
}

async fn uninstall<F: Front>(call: &Call<Flux>, stored: &Stored, record: &mut Record) -> Result<(), Diagnostic> {
    check_applied(record, &record.foresight.unapplied)?;
    let removal = F::removal(&stored.state);
    match installation::intent_of(removal, record) {
        Intent::Forget => return Ok(()),
        Intent::HandOver => {
            warn_of_successor(call, record);
            return Ok(());
        }
        _ => {}
    }
    let op = run::required_operation(call, &stored.state, Action::Delete)?;
    let work = async {
        op.run(recognise::<F>(&op, &stored.state, record)).await?;
        // This is asked once the cluster has answered, so that a successor has had that time to be planned.
        record.foresight.has_successor = call.provider.notes.has_successor("Flux", stored);
        F::recall_host_keys(call, &op, &stored.state, record).await?;
        let mut in_git = None;
        if installation::intent_of(removal, record).removes_former_files() {
            in_git = op.run(async { Ok(F::files_to_remove(call, &stored.state, &record.known_hosts).await?) }).await?;
        }
        let (files, repository) = in_git.unzip();
        installation::run(&op, Goal::Remove(removal, files.as_ref()), repository.as_ref(), record).await
    };
    run::unless_forgotten(call, &op, Box::pin(work).await).map(drop)
}

async fn preview<F: Front>(call: &Call<Flux>, state: &Value, mut record: Record) -> Result<(), Diagnostic> {
    let cannot_tell = |why: &str| {
        call.report
            .add(Diagnostic::warning("Cannot tell what the destroy would remove or leave", free_text::hidden_in(why)))
    };
    let op = match run::operation(call, state, Action::Read) {
        Ok(Some(op)) => op,
        Ok(None) => {
            cannot_tell("The provider's settings for the cluster are not known until apply.");
            return Ok(());
        }
        // Forgetting needs no cluster, and so no entry in `clusters`.
        Err(error) if F::removal(state).mode == OnDestroy::Forget => {
            cannot_tell(&error.detail);
            return Ok(());
        }
        Err(error) => return Err(error),
    };
    let work = async {
        recognise::<F>(&op, state, &mut record).await?;
        installation::preview_destroy(&op, &record, F::removal(state)).await
    };
    // The delete meets the same fault, and knows what to make of it.
    op.run(work).await.unwrap_or_else(|error| cannot_tell(&error.to_string()));
    Ok(())
}

/// A failed create is exempt, since no apply can change its state, and it is never drained.
fn check_applied(record: &Record, unapplied: &[String]) -> Result<(), Diagnostic> {
    if unapplied.is_empty() || Mishap::of(record) == Some(Mishap::FailedCreate) {
        return Ok(());
    }
    let detail = format!(
        "{}\n\nA destroy goes by state, and so would not do what the configuration says. Nothing was deleted. Apply \
         the change first, after `untaint` if the resource is tainted; or undo it and plan again.",
        bullets(unapplied)
    );
    Err(Diagnostic::error("A change to how this resource is destroyed has not been applied", detail))
}

fn warn_of_successor(call: &Call<Flux>, record: &Record) {
    call.report.add(Diagnostic::from(installation::notice_of_successor(record)).into_warning());
}
