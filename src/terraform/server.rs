//! The RPCs. Each decodes, calls the provider, and encodes; every failure, a panic too, becomes a diagnostic.

use std::{
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{
    FutureExt, StreamExt,
    stream::{self, BoxStream},
};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, service::Routes};

use super::{
    Call, Diagnostic, Provider, Report, Resource, Schema, Stored, Value, codec, identity,
    messages::{Encoded, decode_change, decode_config, encode_state, encode_stored, warn_of_credentials_in_urls},
    replacement::Existing,
    secrets,
    spelling::warn_of_unknown_names,
    wire::{decode, encode, proto},
};

/// A plan holds three copies of a resource, `manifests` included; tonic's own limit is 4 MiB.
const LARGEST_MESSAGE: usize = 256 << 20;

pub fn routes<P: Provider>() -> Routes {
    let service = proto::provider_server::ProviderServer::new(Server::<P>::new());
    Routes::new(service.max_decoding_message_size(LARGEST_MESSAGE))
}

struct Server<P> {
    resources: Vec<(&'static str, Box<dyn Resource<P>>)>,
    configured: Mutex<Option<(Arc<P>, CancellationToken)>>,
    existing: Existing,
}

type Reply<T> = tonic::Result<Response<T>>;

fn functions<P: Provider>() -> impl Iterator<Item = (String, proto::Function)> {
    P::functions().into_iter().map(|function| (function.name.to_owned(), function.into()))
}

#[tonic::async_trait]
impl<P: Provider> proto::provider_server::Provider for Server<P> {
    type ListResourceStream = BoxStream<'static, tonic::Result<proto::Found>>;

    async fn get_provider_schema(&self, _: Request<proto::Nothing>) -> Reply<proto::SchemaReply> {
        Ok(Response::new(proto::SchemaReply {
            provider: Some(P::schema().into()),
            resources: self.resources.iter().map(|(name, it)| (name.to_string(), it.schema().into())).collect(),
            data_sources: P::data_sources().iter().map(|(name, it)| (name.to_string(), it.schema().into())).collect(),
            ephemerals: P::ephemerals().iter().map(|(name, it)| (name.to_string(), it.schema().into())).collect(),
            lists: P::listings().iter().map(|(name, it)| (name.to_string(), it.schema().into())).collect(),
            functions: functions::<P>().collect(),
            abilities: Some(proto::ProviderAbilities {
                plans_destroy: true,
                schema_call_optional: true,
                moves_state: true,
            }),
        }))
    }

    async fn get_resource_identity_schemas(&self, _: Request<proto::Nothing>) -> Reply<proto::IdentitySchemasReply> {
        let identified = self.resources.iter().filter(|(_, it)| !it.identity().is_empty());
        let schemas = identified.map(|(name, it)| (name.to_string(), identity::schema(it.identity()))).collect();
        Ok(Response::new(proto::IdentitySchemasReply { schemas }))
    }

    async fn validate_provider_config(
        &self,
        request: Request<proto::ProviderValidation>,
    ) -> Reply<proto::ProviderValidationReply> {
        let report = Report::default();
        let ((), findings) = guarded(&report, async {
            let schema = P::schema();
            // The provider has its own secrets masked as it uses them, since some sensitive values, such as a
            // plugin's region, are words that every message needs.
            let config = decode(request.get_ref().config.as_ref(), &schema.ty())?;
            secrets::in_config(&schema, &config).iter().for_each(|secret| report.never_point_near(&secret.path));
            schema.validate(&config, true, &report);
            P::validate(&config, &report);
            warn_of_unknown_names(("provider", P::NAME), &schema, &report);
            warn_of_credentials_in_urls(&schema, &config, &report);
            Ok(())
        })
        .await;
        Ok(Response::new(proto::ProviderValidationReply { findings }))
    }

    async fn configure_provider(&self, request: Request<proto::Configuration>) -> Reply<proto::Findings> {
        let ((), findings) = guarded(&Report::default(), async {
            let schema = P::schema();
            let config = decode(request.get_ref().config.as_ref(), &schema.ty())?;
            schema.remember_texts(&config);
            let provider = P::configure(&config)?;
            self.existing.clear();
            *self.configured() = Some((Arc::new(provider), CancellationToken::new()));
            Ok(())
        })
        .await;
        Ok(Response::new(proto::Findings { findings }))
    }

    async fn stop_provider(&self, _: Request<proto::Nothing>) -> Reply<proto::Nothing> {
        log::info!("asked to stop");
        if let Some((_, stop)) = &*self.configured() {
            stop.cancel();
        }
        Ok(Response::new(proto::Nothing {}))
    }

    async fn validate_resource_config(&self, request: Request<proto::Validation>) -> Reply<proto::Findings> {
        let (request, report) = (request.into_inner(), Report::default());
        let ((), findings) = guarded(&report, async {
            let (resource, schema) = self.resource(&request.type_name)?;
            let config = decode_config(request.config.as_ref(), &schema, &report)?;
            schema.validate(&config, request.abilities.is_some_and(|cli| cli.write_only), &report);
            if !report.has_error() {
                resource.validate(&config, &report);
            }
            warn_of_unknown_names(("resource", &request.type_name), &schema, &report);
            warn_of_credentials_in_urls(&schema, &config, &report);
            Ok(())
        })
        .await;
        Ok(Response::new(proto::Findings { findings }))
    }

    async fn upgrade_resource_state(&self, request: Request<proto::Upgrade>) -> Reply<proto::StateReply> {
        let request = request.into_inner();
        let (state, findings) = guarded(&Report::default(), async {
            let (resource, schema) = self.resource(&request.type_name)?;
            if request.version > schema.version {
                return Err(Diagnostic::error("State is from a newer provider", "Upgrade the provider to open it."));
            }
            let mut state = codec::from_json(&request.stored.unwrap_or_default().json, &schema.ty())?;
            resource.upgrade(request.version, &mut state);
            schema.remember_texts(&state);
            encode_state(state, &schema)
        })
        .await;
        Ok(Response::new(proto::StateReply { state, findings }))
    }

    async fn read_resource(&self, request: Request<proto::Refresh>) -> Reply<proto::RefreshReply> {
        let (request, report) = (request.into_inner(), Arc::new(Report::default()));
        let (Encoded { state, private, identity }, findings) = guarded(&report, async {
            let (resource, schema) = self.resource(&request.type_name)?;
            let stored = Stored { state: decode(request.state.as_ref(), &schema.ty())?, private: request.private };
            let fresh = resource.read(&self.call(&report)?, stored).await?.unwrap_or_default();
            self.existing.remember(&request.type_name, &fresh);
            encode_stored(fresh, &schema, resource.identity())
        })
        .await;
        Ok(Response::new(proto::RefreshReply { state, findings, private, identity }))
    }

    async fn plan_resource_change(&self, request: Request<proto::Change>) -> Reply<proto::PlanReply> {
        let (request, report) = (request.into_inner(), Arc::new(Report::default()));
        let (reply, findings) = guarded(&report, async {
            let (resource, schema) = self.resource(&request.type_name)?;
            let (call, mut change) = (self.call(&report)?, decode_change(&request, &schema, &report)?);
            let mut prior = change.prior.clone().unwrap_or_default();
            let mut replace_for = Vec::new();
            let planned = if change.planned.is_null() {
                resource.plan_delete(&call, &mut prior, &Value::Null).await?;
                Value::Null
            } else {
                schema.fill_defaults(&mut change.planned, &change.config);
                schema.erase_write_only(&mut change.planned);
                if change.prior.is_some() {
                    replace_for = schema.replace_for(&prior.state, &change.planned);
                }
                // For a replacement the CLI asks again, with no prior state.
                if replace_for.is_empty() {
                    change.prior.iter().for_each(|prior| self.existing.remember(&request.type_name, prior));
                    resource.plan(&call, change).await?
                } else {
                    resource.plan_delete(&call, &mut prior, &change.planned).await?;
                    change.planned
                }
            };
            if prior.state.is_null() {
                prior.private = request.private.clone();
                if let Some(mut old) = self.existing.replaced_by(&request.type_name, &planned, &request.private) {
                    resource.plan_replacement(&call, &mut old, &planned).await?;
                    prior.private = old.private;
                }
            }
            let identified = if planned.is_null() { &prior.state } else { &planned };
            Ok(proto::PlanReply {
                identity: identity::of(resource.identity(), &schema, identified)?,
                planned: encode_state(planned, &schema)?,
                replace_for: replace_for.into_iter().map(Into::into).collect(),
                private: prior.private,
                findings: Vec::new(),
            })
        })
        .await;
        Ok(Response::new(proto::PlanReply { findings, ..reply }))
    }

    async fn apply_resource_change(&self, request: Request<proto::Change>) -> Reply<proto::ApplyReply> {
        let (request, report) = (request.into_inner(), Arc::new(Report::default()));
        let (outcome, findings) = guarded(&report, async {
            let (resource, schema) = self.resource(&request.type_name)?;
            let (call, change) = (self.call(&report)?, decode_change(&request, &schema, &report)?);
            let stored = if change.planned.is_null() {
                let mut stored = change.prior.unwrap_or_default();
                report.check(resource.delete(&call, &mut stored).await).map_or(stored, |()| Stored::default())
            } else {
                match resource.apply(&call, change).await {
                    Ok(stored) => stored,
                    Err(failure) => {
                        let Some(left) = failure.left else { return Err(failure.error) };
                        report.add(failure.error);
                        *left
                    }
                }
            };
            Ok(Some(encode_stored(stored, &schema, resource.identity())?))
        })
        .await;
        // Said outright, so that the private bytes stay with the prior state whatever the CLI does with a null.
        let Encoded { state, private, identity } = outcome.unwrap_or_else(|| self.as_before(request));
        Ok(Response::new(proto::ApplyReply { state, private, findings, identity }))
    }

    async fn import_resource_state(&self, request: Request<proto::Import>) -> Reply<proto::ImportReply> {
        let (request, report) = (request.into_inner(), Arc::new(Report::default()));
        let (imported, findings) = guarded(&report, async {
            let (resource, schema) = self.resource(&request.type_name)?;
            let id = match &request.identity {
                Some(given) if request.id.is_empty() => identity::import_id(resource.identity(), given)?,
                _ => request.id.clone(),
            };
            let stored = resource.import(&self.call(&report)?, &id).await?;
            let Encoded { state, private, identity } = encode_stored(stored, &schema, resource.identity())?;
            Ok(vec![proto::import_reply::Imported { type_name: request.type_name.clone(), state, private, identity }])
        })
        .await;
        Ok(Response::new(proto::ImportReply { imported, findings }))
    }

    async fn move_resource_state(&self, request: Request<proto::Move>) -> Reply<proto::MoveReply> {
        let request = request.into_inner();
        let (Encoded { state, private, identity }, findings) = guarded(&Report::default(), async {
            let (resource, schema) = self.resource(&request.type_name)?;
            let state = codec::from_json(&request.stored.unwrap_or_default().json, &schema.ty()).ok();
            let moved = state.and_then(|state| {
                resource.moved_from(&request.from_type_name, Stored { state, private: request.private })
            });
            let detail = format!(
                "A {} cannot become a {}. Use a `removed` block, and import.",
                request.from_type_name, request.type_name
            );
            let moved = moved.ok_or(Diagnostic::error("Cannot move between these types", detail))?;
            encode_stored(moved, &schema, resource.identity())
        })
        .await;
        Ok(Response::new(proto::MoveReply { state, findings, private, identity }))
    }

    async fn validate_list_resource_config(&self, request: Request<proto::Lookup>) -> Reply<proto::Findings> {
        let (request, report) = (request.into_inner(), Report::default());
        let ((), findings) = guarded(&report, async {
            let schema = find(&P::listings(), &request.type_name)?.schema();
            schema.validate(&decode_config(request.config.as_ref(), &schema, &report)?, false, &report);
            Ok(())
        })
        .await;
        Ok(Response::new(proto::Findings { findings }))
    }

    async fn list_resource(&self, request: Request<proto::Search>) -> Reply<Self::ListResourceStream> {
        let (request, report, all) = (request.into_inner(), Arc::new(Report::default()), P::listings());
        let (mut found, findings): (Vec<_>, _) = guarded(&report, async {
            let (listing, call) = (find(&all, &request.type_name)?, self.call(&report)?);
            let (resource, schema) = self.resource(&request.type_name)?;
            let config = decode_config(request.config.as_ref(), &listing.schema(), &report)?;
            let mut found = Vec::new();
            for (id, attributes) in listing.list(&call, config).await? {
                let identity = identity::of(resource.identity(), &schema, &attributes)?;
                let mut state = None;
                if request.wants_state {
                    match resource.import(&call, &id).await {
                        Ok(stored) => state = encode_state(stored.state, &schema)?,
                        // One that cannot be imported is no reason to withhold the others.
                        Err(error) => {
                            report
                                .add(Diagnostic::warning(format!("{id} is left out: {}", error.summary), error.detail));
                            continue;
                        }
                    }
                }
                found.push(proto::Found { identity, title: id, state, findings: Vec::new() });
            }
            Ok(found)
        })
        .await;
        // They come first, since the CLI stops reading at its limit.
        if !findings.is_empty() {
            found.insert(0, proto::Found { findings, ..Default::default() });
        }
        Ok(Response::new(stream::iter(found.into_iter().map(Ok)).boxed()))
    }

    async fn validate_data_resource_config(&self, request: Request<proto::Validation>) -> Reply<proto::Findings> {
        let (request, report) = (request.into_inner(), Report::default());
        let ((), findings) = guarded(&report, async {
            let schema = find(&P::data_sources(), &request.type_name)?.schema();
            let config = decode_config(request.config.as_ref(), &schema, &report)?;
            schema.validate(&config, false, &report);
            warn_of_credentials_in_urls(&schema, &config, &report);
            Ok(())
        })
        .await;
        Ok(Response::new(proto::Findings { findings }))
    }

    async fn read_data_source(&self, request: Request<proto::Lookup>) -> Reply<proto::StateReply> {
        let (request, report, all) = (request.into_inner(), Arc::new(Report::default()), P::data_sources());
        let (state, findings) = guarded(&report, async {
            let source = find(&all, &request.type_name)?;
            let schema = source.schema();
            let config = decode_config(request.config.as_ref(), &schema, &report)?;
            let mut filled = config.clone();
            schema.fill_defaults(&mut filled, &config);
            encode_state(source.read(&self.call(&report)?, filled).await?, &schema)
        })
        .await;
        Ok(Response::new(proto::StateReply { state, findings }))
    }

    async fn validate_ephemeral_resource_config(&self, request: Request<proto::Lookup>) -> Reply<proto::Findings> {
        let (request, report, all) = (request.into_inner(), Report::default(), P::ephemerals());
        let ((), findings) = guarded(&report, async {
            let ephemeral = find(&all, &request.type_name)?;
            let schema = ephemeral.schema();
            let config = decode_config(request.config.as_ref(), &schema, &report)?;
            schema.validate(&config, false, &report);
            if !report.has_error() {
                ephemeral.validate(&config, &report);
            }
            warn_of_unknown_names(("ephemeral", &request.type_name), &schema, &report);
            Ok(())
        })
        .await;
        Ok(Response::new(proto::Findings { findings }))
    }

    async fn open_ephemeral_resource(&self, request: Request<proto::Lookup>) -> Reply<proto::OpenReply> {
        let (request, report, all) = (request.into_inner(), Arc::new(Report::default()), P::ephemerals());
        let (result, findings) = guarded(&report, async {
            let ephemeral = find(&all, &request.type_name)?;
            let schema = ephemeral.schema();
            let config = decode_config(request.config.as_ref(), &schema, &report)?;
            encode_state(ephemeral.open(&self.call(&report)?, config).await?, &schema)
        })
        .await;
        Ok(Response::new(proto::OpenReply { findings, result }))
    }

    async fn close_ephemeral_resource(&self, _: Request<proto::Nothing>) -> Reply<proto::Findings> {
        Ok(Response::new(proto::Findings::default()))
    }

    /// OpenTofu asks when a configuration calls a function that the schema lacks.
    async fn get_functions(&self, _: Request<proto::Nothing>) -> Reply<proto::FunctionsReply> {
        Ok(Response::new(proto::FunctionsReply { functions: functions::<P>().collect() }))
    }

    async fn call_function(&self, request: Request<proto::Invocation>) -> Reply<proto::InvocationReply> {
        let request = request.into_inner();
        let (result, findings) = guarded(&Report::default(), async {
            let failed = |detail: String| Diagnostic::error("", detail);
            let function = P::functions()
                .into_iter()
                .find(|it| it.name == request.name)
                .ok_or(failed("there is no such function".into()))?;
            let argument = decode(request.arguments.first(), &function.parameter.1)?;
            encode((function.call)(&argument).map_err(failed)?, &function.returns)
        })
        .await;
        let fault = findings
            .into_iter()
            .next()
            .map(|it| proto::invocation_reply::Fault { text: it.detail.trim_end_matches('.').to_owned() });
        Ok(Response::new(proto::InvocationReply { result, fault }))
    }
}

impl<P: Provider> Server<P> {
    fn new() -> Self {
        Self { resources: P::resources(), configured: Mutex::default(), existing: Existing::default() }
    }

    fn configured(&self) -> MutexGuard<'_, Option<(Arc<P>, CancellationToken)>> {
        self.configured.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn call(&self, report: &Arc<Report>) -> Result<Call<P>, Diagnostic> {
        let unconfigured = || Diagnostic::error("The provider is not configured", "Please report this.");
        let (provider, stop) = self.configured().clone().ok_or_else(unconfigured)?;
        Ok(Call { provider, stop, report: report.clone() })
    }

    /// If the prior state cannot be decoded, the apply has failed on that and has said so.
    fn as_before(&self, request: proto::Change) -> Encoded {
        let identity = self.resource(&request.type_name).and_then(|(resource, schema)| {
            identity::of(resource.identity(), &schema, &decode(request.prior.as_ref(), &schema.ty())?)
        });
        Encoded { state: request.prior, private: request.private, identity: identity.unwrap_or_default() }
    }

    fn resource(&self, name: &str) -> Result<(&dyn Resource<P>, Schema), Diagnostic> {
        let resource = find(&self.resources, name)?;
        Ok((resource, resource.schema()))
    }
}

fn find<'a, T: ?Sized>(all: &'a [(&str, Box<T>)], name: &str) -> Result<&'a T, Diagnostic> {
    let unknown = || Diagnostic::error("Unknown type", format!("This provider has no {name}. Check its version."));
    all.iter().find(|(known, _)| *known == name).map(|(_, found)| &**found).ok_or_else(unknown)
}

async fn guarded<T: Default>(
    report: &Report,
    work: impl Future<Output = Result<T, Diagnostic>>,
) -> (T, Vec<proto::Finding>) {
    // The panic's own text stays out of the diagnostic, since it might quote a value.
    let result = AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| {
        let detail = "This is a bug. Run again with TF_LOG=error to see where it happened, and please report it.";
        Err(Diagnostic::error("The provider panicked", detail))
    });
    (report.check(result).unwrap_or_default(), report.take().into_iter().map(Into::into).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_becomes_a_diagnostic_and_earlier_warnings_stay() {
        let report = Report::default();
        let ((), findings) = guarded(&report, async {
            report.add(Diagnostic::warning("Earlier", ""));
            panic!("hunter2")
        })
        .await;
        let summaries: Vec<_> = findings.iter().map(|finding| finding.summary.as_str()).collect();
        assert_eq!(summaries, ["Earlier", "The provider panicked"]);
        assert!(!findings[1].detail.contains("hunter2"));
    }
}
