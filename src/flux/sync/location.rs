//! What a sync's URL points at. No error quotes the URL, which might hold a password.

use url::Url;

#[derive(Clone, Copy, PartialEq)]
pub enum SourceKind {
    Git,
    Oci,
    Bucket,
}

#[derive(Clone)]
pub struct Location {
    pub kind: SourceKind,
    pub url: Url,
    pub bucket: Option<String>,
}

pub enum InvalidUrl {
    HasCredentials,
    /// The text says what is wrong, and the remedy.
    Unusable(&'static str),
}

impl InvalidUrl {
    /// `for_credentials` is the argument in which they belong.
    pub fn describe(&self, for_credentials: &str) -> String {
        match self {
            Self::HasCredentials => {
                format!("it has credentials in it, which would be stored in state. Move them to {for_credentials}.")
            }
            Self::Unusable(problem) => (*problem).to_owned(),
        }
    }
}

impl SourceKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Git => "GitRepository",
            Self::Oci => "OCIRepository",
            Self::Bucket => "Bucket",
        }
    }
}

impl Location {
    pub fn parse(text: &str, bucket: Option<&str>) -> Result<Self, InvalidUrl> {
        let text = text.trim();
        let full = match text.split_once(':') {
            _ if text.contains("://") => text.to_owned(),
            _ if bucket.is_some() => format!("https://{text}"),
            Some((_, rest)) if rest.split('/').next().is_some_and(|it| it.contains('@')) => format!("ssh://{text}"),
            // As scp writes it: git@host:team/repo.git
            Some((host, path)) => format!("ssh://{host}/{}", path.trim_start_matches('/')),
            None => {
                return Err(InvalidUrl::Unusable(
                    "it has no scheme. Begin it with https://, ssh:// or oci://, or set bucket.",
                ));
            }
        };
        let url = Url::parse(&full).ok().filter(Url::has_host);
        let url = url.ok_or(if text.matches(':').count() > 1 && text.contains('@') {
            InvalidUrl::HasCredentials
        } else {
            InvalidUrl::Unusable("it is not a valid URL. Check its host and port.")
        })?;
        let is_token =
            ["ghp_", "gho_", "ghs_", "github_pat_", "glpat-"].iter().any(|prefix| url.username().starts_with(prefix));
        if url.password().is_some() || is_token {
            return Err(InvalidUrl::HasCredentials);
        }
        let kind = match (url.scheme(), bucket) {
            ("http" | "https", Some(_)) if url.path() == "/" => SourceKind::Bucket,
            (_, Some(_)) => {
                return Err(InvalidUrl::Unusable(
                    "with sync.bucket it is the endpoint alone, such as https://s3.amazonaws.com.",
                ));
            }
            ("http" | "https" | "ssh", None) => SourceKind::Git,
            ("oci", None) if url.path().contains([':', '@']) => {
                return Err(InvalidUrl::Unusable("its tag or digest belongs in sync.tag or sync.digest."));
            }
            ("oci", None) => SourceKind::Oci,
            _ => {
                return Err(InvalidUrl::Unusable("Flux cannot sync over that scheme. Use https://, ssh:// or oci://."));
            }
        };
        Ok(Self { kind, url, bucket: bucket.map(String::from) })
    }

    pub fn is_ssh(&self) -> bool {
        self.url.scheme() == "ssh"
    }

    pub fn text(&self) -> &str {
        self.url.as_str()
    }

    /// Gives the user in the URL, with its escapes decoded.
    pub fn user(&self) -> Option<String> {
        let user = percent_encoding::percent_decode_str(self.url.username()).decode_utf8_lossy();
        (!user.is_empty()).then(|| user.into())
    }

    /// The host, and the port if there is one.
    pub fn authority(&self) -> &str {
        &self.url[url::Position::BeforeHost..url::Position::AfterPort]
    }
}
