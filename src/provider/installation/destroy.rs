//! The plan of a destroy or of a replacement, and the delete.

use super::{Front, open, state::recognise, store, unapplied};
use crate::{
    free_text,
    installation::{self, Foresight, OnDestroy, Record},
    provider::{Flux, notes, run, timeouts::Action},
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
        notes::note_replaceable(call, &Value::map([("id", run::id(&common.cluster, &[&common.namespace]))]));
    }
    let mut record = open(stored)?;
    let has_successor = notes::has_successor(call, "Flux", stored);
    record.foresight = Foresight { has_successor, is_final: true, ..Foresight::default() };
    stored.private = record.to_bytes();
    if record.foresight.has_successor {
        warn_of_successor(call, &record);
        return Ok(());
    }
    let configured = if planned.is_null() { unapplied::recall(&record, &stored.state) } else { planned.clone() };
    installation::check_unprotected(&record, F::removal(&stored.state))?;
    check_applied(&record, &unapplied::settings::<F>(&stored.state, &configured))?;
    preview::<F>(call, &stored.state, record).await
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
    let dropped =
        record.applied_digests().into_keys().filter(|key| planned.get("objects").get(key).is_null()).collect();
    record.foresight = Foresight { is_replaced: true, dropped, unapplied, ..Foresight::default() };
    old.private = record.to_bytes();
    if let Err(refusal) = check_applied(&record, &record.foresight.unapplied) {
        call.report.add(refusal.into_warning());
    }
    preview::<F>(call, &old.state, record).await
}

pub(super) async fn delete<F: Front>(call: &Call<Flux>, stored: &mut Stored) -> Result<(), Diagnostic> {
    let mut record = open(stored)?;
    let result = uninstall::<F>(call, stored, &mut record).await;
    stored.private = store(Value::Null, &record).private;
    result
}

async fn uninstall<F: Front>(call: &Call<Flux>, stored: &Stored, record: &mut Record) -> Result<(), Diagnostic> {
    check_applied(record, &record.foresight.unapplied)?;
    let removal = F::removal(&stored.state);
    if removal.mode == OnDestroy::Forget {
        return Ok(());
    }
    let op = run::required_operation(call, &stored.state, Action::Delete)?;
    let work = async {
        // This is asked once the cluster has answered, so that a successor has had that time to be planned.
        if record.foresight.has_successor || notes::has_successor(call, "Flux", stored) {
            warn_of_successor(call, record);
            return Ok(());
        }
        recognise::<F>(&op, &stored.state, record).await?;
        let keeps_files = record.destroy_keeps_files();
        if !keeps_files {
            F::check_file_settings(call, &stored.state)?;
        }
        F::recall_host_keys(call, &op, &stored.state, record).await?;
        let known_hosts = record.known_hosts.clone();
        let remove_files =
            async { if keeps_files { Ok(()) } else { F::remove_files(call, &op, &stored.state, &known_hosts).await } };
        installation::destroy(&op, record, removal, remove_files).await
    };
    run::unless_forgotten(call, &op, op.run(work).await).map(drop)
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
    if unapplied.is_empty() || record.is_failed_create() {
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
    let detail = format!(
        "Another resource in this run installs Flux in {}, so this one is only removed from state. \
         A `moved` block says the same more plainly.",
        record.namespace
    );
    call.report.add(Diagnostic::warning("Flux is handed over, not uninstalled", detail));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installation::Phase;

    #[test]
    fn a_failed_create_is_destroyed_with_an_unapplied_setting_and_a_stopped_move_is_not() {
        let (mut record, unapplied) = (Record::new("flux-system"), ["on_destroy".to_owned()]);
        record.phase = Phase::Creating;
        assert!(check_applied(&record, &unapplied).is_ok());
        record.is_moving = true;
        assert!(check_applied(&record, &unapplied).is_err());
    }
}
