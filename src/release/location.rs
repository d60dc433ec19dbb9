//! A file or folder, on disk or on the web.

use std::{fmt, fs, io, path::PathBuf, time::Duration};

use reqwest::StatusCode;
use url::Url;

use super::Error;
use crate::{home, input, retry, tcp, words::causes};

pub(super) const RETRY_STEP: Duration = Duration::from_millis(300);

pub(super) enum Location {
    Disk(PathBuf),
    Web(Url),
}

impl Location {
    pub(super) fn parse(source: &str) -> Result<Self, Error> {
        let invalid = |problem: &str| Err(Error::Source(problem.to_owned()));
        if source.contains('\n') {
            return invalid("this is text, not a place. Give a path or a URL, or put the YAML in manifests.");
        }
        if !source.contains("://") {
            return Ok(Self::Disk(home::expand(source)));
        }
        match Url::parse(source) {
            Ok(url) if url.password().is_some() || !url.username().is_empty() => {
                invalid("credentials in the URL would be stored in state. Download the release, and give its path.")
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Self::Web(url)),
            Ok(url)
                if url.scheme() == "file"
                    && let Ok(path) = url.to_file_path() =>
            {
                Ok(Self::Disk(path))
            }
            _ => invalid("this URL cannot be used. Give an https:// or oci:// URL, or a path."),
        }
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self, Self::Web(_))
    }

    pub(super) fn is_release_page(&self) -> bool {
        match self {
            Self::Disk(path) => path.is_dir(),
            Self::Web(_) => !self.ends_in(&[".tar.gz", ".tgz", ".yaml", ".yml", ".json"]),
        }
    }

    pub(super) fn is_kustomize_folder(&self) -> bool {
        let Self::Disk(folder) = self else { return false };
        let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
        names.iter().any(|name| folder.join(name).is_file()) && !folder.join("download").exists()
    }

    pub(super) fn is_named_as_archive(&self) -> bool {
        self.ends_in(&[".tar.gz", ".tgz"])
    }

    fn ends_in(&self, endings: &[&str]) -> bool {
        let name = self.to_string().to_lowercase();
        endings.iter().any(|ending| name.ends_with(ending))
    }

    pub(super) fn join(&self, parts: &[&str]) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(parts.iter().fold(path.clone(), |path, part| path.join(part))),
            Self::Web(base) => Self::Web(below(base, parts)),
        }
    }

    pub(super) async fn read(&self) -> Result<Vec<u8>, Error> {
        let too_large = || Error::TooLarge { location: self.to_string(), limit_mib: input::LARGEST >> 20 };
        match self {
            Self::Disk(path) => input::file(path, input::LARGEST).await.map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => Error::NotFound(self.to_string()),
                io::ErrorKind::FileTooLarge => too_large(),
                _ => self.unavailable(&error),
            }),
            Self::Web(url) => {
                let bytes = self.download(url).await?;
                if bytes.len() as u64 > input::LARGEST { Err(too_large()) } else { Ok(bytes) }
            }
        }
    }

    pub(super) async fn latest_candidates(&self) -> Result<Vec<String>, Error> {
        match self {
            Self::Disk(folder) => {
                let names = fs::read_dir(folder.join("download"))
                    .and_then(|entries| entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect());
                names.map_err(|error| self.unavailable(&error))
            }
            Self::Web(base) => {
                // The page redirects to that of the latest release, whose address ends in its tag.
                let (url, address) = (below(base, &["latest"]), self.to_string());
                let attempt = || async {
                    let response = async { client()?.get(url.clone()).send().await?.error_for_status() };
                    response.await.map_err(reqwest::Error::without_url)
                };
                let response = retry::read(&address, RETRY_STEP, attempt, transient_fault).await;
                let page = response.map_err(|error| self.unavailable(&error))?;
                Ok(page.url().path().rsplit('/').take(1).map(String::from).collect())
            }
        }
    }

    async fn download(&self, url: &Url) -> Result<Vec<u8>, Error> {
        log::info!("downloading {self}");
        let attempt = || async { get(url).await.map_err(reqwest::Error::without_url) };
        let source = self.to_string();
        match retry::read(&source, RETRY_STEP, attempt, transient_fault).await {
            Ok(bytes) => Ok(bytes),
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => Err(Error::NotFound(source)),
            Err(error) => Err(self.unavailable(&error)),
        }
    }

    fn unavailable(&self, error: &dyn std::error::Error) -> Error {
        Error::Unavailable { location: self.to_string(), cause: causes(error) }
    }
}

/// The query stays, since it may hold a signature.
fn below(base: &Url, parts: &[&str]) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{}", base.path().trim_end_matches('/'), parts.join("/")));
    url
}

fn transient_fault<T>(outcome: &reqwest::Result<T>) -> Option<String> {
    outcome.as_ref().err().filter(|error| retry::is_transient_error(error)).map(ToString::to_string)
}

pub(super) fn client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().connect_timeout(tcp::LONGEST_CONNECT).timeout(Duration::from_secs(60)).build()
}

/// Stops reading just past the limit.
async fn get(url: &Url) -> reqwest::Result<Vec<u8>> {
    input::body(&mut client()?.get(url.clone()).send().await?.error_for_status()?, input::LARGEST).await
}

/// Without the query, which in a signed URL is a credential.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(path) => path.display().fmt(f),
            Self::Web(url) => f.write_str(&url[..url::Position::AfterPath]),
        }
    }
}
