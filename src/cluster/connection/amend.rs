//! The layer that adds to kube's requests what its parameter types cannot say.
//!
//! kube's calls for metadata accept nothing else, which some APIs refuse, and it has none for a deletion. It also sends
//! an apply as plain JSON, in which the API server's YAML reader takes some characters for line breaks.

use http::{HeaderValue, Method, Uri, header};
use tower::{Layer, ServiceExt};

use super::{Error, Mode, Purpose, Request, Response, Service, is_made_by, layer_of};
use crate::manifest::yaml;

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub(super) fn layer() -> impl Layer<Service, Service = Service> {
    layer_of((), amend)
}

async fn amend(mut request: Request, next: Service, (): ()) -> Result<Response, Error> {
    let (purpose, is_list) = (Purpose::of(&request), is_made_by(&request, "list"));
    if request.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/apply-patch+yaml") {
        request = request.map(|json| yaml::json_as_yaml(&String::from_utf8_lossy(&json)).into());
    }
    let more = match purpose.mode {
        // The API server reads a deletion's options from the body alone. This is for whoever reads its log.
        Mode::DryRun if request.method() == Method::DELETE => "dryRun=All",
        // The API server would wait for half a minute on a conversion webhook that hangs.
        Mode::Survey if is_list => "timeout=10s",
        _ => "",
    };
    *request.uri_mut() = with_parameter(request.uri(), more);
    if purpose.wants_metadata {
        let mut for_metadata = request.clone();
        let accepted = HeaderValue::from_static(if is_list { METADATA_LIST } else { METADATA });
        for_metadata.headers_mut().insert(header::ACCEPT, accepted);
        match next.clone().oneshot(for_metadata).await {
            // A gateway that filters what is listed, as Teleport does, may refuse to send metadata alone.
            Err(error) if request.method() == Method::GET && matches!(error.code(), Some(400 | 406 | 415)) => {}
            result => return result,
        }
    }
    request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static("application/json"));
    next.oneshot(request).await
}

/// It also drops the empty parameter with which kube begins each query.
fn with_parameter(uri: &Uri, more: &str) -> Uri {
    let parameters = uri.query().unwrap_or_default().split('&').chain([more]).filter(|it| !it.is_empty());
    let whole = format!("{}?{}", uri.path(), parameters.collect::<Vec<_>>().join("&"));
    whole.trim_end_matches('?').parse().unwrap_or_else(|_| uri.clone())
}
