//! A repository's tags, over all their pages. `oci_client` pages only by `last`, which not every registry takes.

use std::{collections::BTreeSet, sync::LazyLock};

use oci_client::secrets::RegistryAuth;
use regex::Regex;
use reqwest::{Response, header::LINK};
use serde::Deserialize;
use tower::BoxError;
use url::Url;

use super::location::client;
use crate::input;

const TAGS_IN_A_PAGE: usize = 1000;
const MOST_TAGS: usize = 100_000;

#[derive(Deserialize)]
struct Page {
    tags: Option<Vec<String>>,
}

/// A registry that links its pages is followed to the last. One that does not may still give fewer tags than were asked
/// for, so it is asked for those after the last tag, until it has nothing new.
pub(super) async fn all(mut first: Url, auth: &RegistryAuth) -> Result<Vec<String>, BoxError> {
    first.set_query(Some(&format!("n={TAGS_IN_A_PAGE}")));
    let (client, mut tags, mut visited) = (client()?, BTreeSet::new(), BTreeSet::new());
    let (mut url, mut has_links, mut may_be_complete) = (first.clone(), false, false);
    while tags.len() < MOST_TAGS {
        if !visited.insert(url.clone()) {
            return Err("its pages of tags lead in a circle".into());
        }
        let request = match auth {
            // A link may lead anywhere, and the login is for the registry alone.
            _ if url.origin() != first.origin() => client.get(url),
            RegistryAuth::Anonymous => client.get(url),
            RegistryAuth::Basic(user, password) => client.get(url).basic_auth(user, Some(password)),
            RegistryAuth::Bearer(token) => client.get(url).bearer_auth(token),
        };
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        // To such a registry `last` is a token of its own, and it would have linked a further page.
        if may_be_complete && matches!(response.status().as_u16(), 400 | 405) {
            return Ok(tags.into_iter().collect());
        }
        let link = next_link(&response)?;
        let response = response.error_for_status().map_err(reqwest::Error::without_url)?;
        let page = input::json::<Page>(response).await?.tags.unwrap_or_default();
        let has_news = page.iter().any(|tag| !tags.contains(tag));
        tags.extend(page.iter().cloned());
        match (link, page.last()) {
            (Some(link), _) => (url, has_links, may_be_complete) = (link, true, false),
            (None, Some(last)) if has_news && !has_links => {
                (url, may_be_complete) = (first.clone(), page.len() < TAGS_IN_A_PAGE);
                url.query_pairs_mut().append_pair("last", last);
            }
            (None, _) => return Ok(tags.into_iter().collect()),
        }
    }
    Err(format!("it has more than {MOST_TAGS} tags").into())
}

fn next_link(response: &Response) -> Result<Option<Url>, url::ParseError> {
    static NEXT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?i)<([^>]*)>[^<]*;\s*rel\s*=\s*"?next\b"#).expect("it is valid"));
    let mut headers = response.headers().get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    headers.find_map(|header| NEXT.captures(header)).map(|found| response.url().join(&found[1])).transpose()
}
