//! The data source `flux_release`.

use std::{collections::BTreeSet, time::Duration};

use async_trait::async_trait;

use super::{configured::Flux, flux_objects};
use crate::{
    flux::{Constraint, Version},
    release,
    terraform::{Block, Call, DataSource, Diagnostic, Schema, Value, attributes, computed, optional},
};

const LONGEST_SEARCH: Duration = Duration::from_mins(3);
/// A tag comes some minutes before its release's files, and a mirror may be half filled. So this many are tried.
const MOST_TRIED: usize = 5;

attributes! {
    struct Args {
        /// The release must fit this range, such as `2.8.x`, `~> 2.8.0` or `>= 2.7, < 2.9`. Without it, any release of
        /// Flux 2 fits.
        constraint: String = optional().check(|text| text.parse::<Constraint>().map(drop)),
        /// The releases are looked for here: a URL or folder laid out like Flux's release page, or an `oci://`
        /// repository with no tag. The default is Flux's release page.
        manifests_source: String = optional().check(release::check_source),
        /// This is the newest release that fits, such as `v2.8.8`. It is never a release candidate.
        version: String = computed(),
    }
}

pub(super) struct Release;

#[async_trait]
impl DataSource<Flux> for Release {
    fn schema(&self) -> Schema {
        Schema::of::<Args>(
            0,
            "Finds the newest release of Flux that fits a range, so that a move to it shows in a plan.",
        )
    }

    async fn read(&self, call: &Call<Flux>, mut state: Value) -> Result<Value, Diagnostic> {
        let args = Args::read(&state);
        let search = call.stop.run_until_cancelled(tokio::time::timeout(LONGEST_SEARCH, newest(&args))).await;
        let search =
            search.ok_or(Diagnostic::error("Interrupted", "Stopped while listing the releases. Plan again."))?;
        let too_slow = format!("it did not answer within {LONGEST_SEARCH:?}. Check the network, or use a local copy.");
        let version = search.map_err(|_| unlisted(&args, too_slow))??;
        flux_objects::unknown_release(&version).into_iter().for_each(|warning| call.report.add(warning));
        state.set("version", version.to_string());
        Ok(state)
    }
}

async fn newest(args: &Args) -> Result<Version, Diagnostic> {
    let constraint = args.constraint.text().unwrap_or("*").parse::<Constraint>();
    let constraint = constraint.map_err(|problem| args.constraint.error("Invalid range", problem))?;
    let source = args.manifests_source.text().unwrap_or(release::RELEASE_PAGE);
    let names = release::list(source).await.map_err(|error| unlisted(args, error))?;
    // A release is fetched by its name with the `v`, so one that is listed without it is of no use.
    let all: BTreeSet<Version> =
        names.iter().filter(|it| it.starts_with('v')).filter_map(|it| it.parse().ok()).collect();
    for version in all.iter().rev().filter(|version| constraint.allows(version)).take(MOST_TRIED) {
        match release::load(source, &version.to_string()).await {
            Ok(_) => return Ok(version.clone()),
            Err(error @ release::Error::NoSuchVersion { .. }) => log::warn!("passing over a release: {error}"),
            Err(error) => return Err(args.manifests_source.error("Cannot get Flux's manifests", error)),
        }
    }
    let Some((oldest, newest)) = all.first().zip(all.last()) else {
        return Err(unlisted(
            args,
            "it lists no release of Flux 2. Check that it is laid out like Flux's release page.",
        ));
    };
    let detail = format!("the source has no whole release that fits; it lists {oldest} to {newest}. Widen the range.");
    Err(args.constraint.error("No such version of Flux", detail))
}

fn unlisted(args: &Args, why: impl std::fmt::Display) -> Diagnostic {
    args.manifests_source.error("Cannot list Flux's releases", why)
}
