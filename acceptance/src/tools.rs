//! Everything that a run needs, set up on first use: pinned programs, the provider, and Flux's releases.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
    time::Duration,
};

use sha2::{Digest, Sha256};

use crate::{lighter::without_descriptions, process::output};

const PACKAGES: &[&str] = &[
    "opentofu=1.11.5",
    "terraform=1.15.5",
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd=3.4.16",
    "flux=2.8.8",
    "kustomize=5.8.1",
    "kubernetes-helm=4.2.0",
    "terraform-provider-helm=3.1.2",
    "terraform-provider-kubernetes=3.1.0",
];
/// From before write-only arguments.
pub static OLDEST_CLIS: LazyLock<PathBuf> =
    LazyLock::new(|| conda_environment(&["opentofu=1.9.1", "terraform=1.9.8"]).join("bin"));
pub const VERSIONS: [&str; 6] = ["v2.2.3", "v2.4.0", "v2.6.4", "v2.7.5", "v2.8.8", "v2.9.4"];
const RELEASE_PAGE: &str = "https://github.com/fluxcd/flux2/releases";

pub static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| conda_environment(PACKAGES));
pub static PROVIDER: LazyLock<PathBuf> = LazyLock::new(build_provider);
/// A filesystem mirror that holds the provider.
pub static MIRROR: LazyLock<PathBuf> = LazyLock::new(|| {
    let mirror = PROVIDER.with_file_name("mirror");
    output(Command::new(&*PROVIDER).arg("install").arg(&mirror));
    mirror
});
/// A file with the pinned CLI's `flux install --export`, all components included.
pub static WHOLE_EXPORT: LazyLock<String> = LazyLock::new(|| {
    let extras = "--components-extra=image-reflector-controller,image-automation-controller,source-watcher";
    let path = PREFIX.join("gotk-components.yaml");
    write_atomically(&path, output(command("flux").args(["install", "--export", extras])).as_bytes());
    path.display().to_string()
});
/// Most tests install this copy of it, whose CRDs have no descriptions, since that saves much of their time.
pub static EXPORT: LazyLock<String> = LazyLock::new(|| {
    let path = PREFIX.join("lighter/gotk-components.yaml");
    write_atomically(&path, without_descriptions(&fs::read_to_string(&*WHOLE_EXPORT).unwrap()).as_bytes());
    path.display().to_string()
});
/// A folder laid out like Flux's release page, or why there is none.
pub static RELEASES: LazyLock<Result<String, String>> = LazyLock::new(find_releases);

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// With none of our environment, so that no program finds the developer's own cluster.
pub fn command(program: &str) -> Command {
    let mut command = Command::new(PREFIX.join("bin").join(program));
    let path = format!("{}:{}", PREFIX.join("bin").display(), env::var("PATH").unwrap_or_default());
    command.env_clear().env("PATH", path).env("HOME", PREFIX.join("home"));
    // These two only tune Go's runtime, which CI does to save time.
    for name in ["GOMAXPROCS", "GOGC"] {
        if let Some(value) = env::var_os(name) {
            command.env(name, value);
        }
    }
    command
}

pub fn releases() -> &'static str {
    RELEASES.as_ref().expect("this test is marked as needing releases")
}

pub fn real_controllers() -> Option<PathBuf> {
    env::var_os("FLUX_CONTROLLERS").filter(|folder| !folder.is_empty()).map(|folder| project().join(folder))
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn cache() -> PathBuf {
    let shared = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = shared.expect("HOME is set").join("terraform-provider-flux/acceptance");
    fs::create_dir_all(&cache).expect("the cache folder can be made");
    cache
}

pub fn conda_environment(packages: &[&str]) -> PathBuf {
    let name = &sha256(packages.join(" "))[..12];
    let (prefix, lock) = (cache().join(name), fs::File::create(cache().join("lock")).unwrap());
    lock.lock().expect("the cache can be locked");
    if !prefix.join("complete").exists() {
        let is_there = |program: &&str| Command::new(program).arg("--version").output().is_ok();
        let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find(is_there) else {
            eprintln!(
                "This needs micromamba, mamba or conda. Get one with: \"$SHELL\" <(curl -L https://micro.mamba.pm)"
            );
            std::process::exit(1);
        };
        eprintln!("Fetching {} from conda-forge into {}", packages.join(", "), prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix).expect("an unfinished fetch can be removed");
        }
        let channel = ["--override-channels", "--channel", "conda-forge"];
        output(
            Command::new(conda)
                .args(["create", "--yes", "--quiet", "--prefix"])
                .arg(&prefix)
                .args(channel)
                .args(packages),
        );
        fs::write(prefix.join("complete"), "").unwrap();
    }
    prefix
}

/// In the profile of the program that asks. `FLUX_PROVIDER` names a binary to test instead.
fn build_provider() -> PathBuf {
    if let Some(binary) = env::var_os("FLUX_PROVIDER") {
        return fs::canonicalize(binary).expect("FLUX_PROVIDER names a file");
    }
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(project()).args([
        "build",
        "--workspace",
        "--bin",
        "terraform-provider-flux",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release")).stderr(std::process::Stdio::inherit());
    // Cargo sets these for us; passed on, they make build scripts think that they are out of date.
    for (name, _) in
        env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let executable =
        |line: &str| Some(serde_json::from_str::<serde_json::Value>(line).ok()?["executable"].as_str()?.into());
    output(&mut cargo).lines().rev().find_map(executable).expect("cargo names the binary")
}

fn find_releases() -> Result<String, String> {
    let page = env::var("FLUX_RELEASES").ok().filter(|it| !it.is_empty()).unwrap_or(RELEASE_PAGE.to_owned());
    if !page.contains("://") {
        let folder = project().join(&page).canonicalize().map_err(|error| format!("FLUX_RELEASES={page}: {error}"))?;
        return Ok(folder.display().to_string());
    }
    let client = reqwest::blocking::Client::builder().timeout(Duration::from_secs(30)).build().unwrap();
    let folder = cache().join("releases");
    for version in VERSIONS {
        for name in ["manifests.tar.gz".to_owned(), format!("flux_{}_checksums.txt", &version[1..])] {
            let path = format!("download/{version}/{name}");
            if !folder.join(&path).exists() {
                let download =
                    client.get(format!("{page}/{path}")).send().and_then(|it| it.error_for_status()?.bytes());
                let why =
                    |error| format!("Flux's releases cannot be downloaded ({error}); set FLUX_RELEASES to a copy");
                write_atomically(&folder.join(path), &download.map_err(why)?);
            }
        }
    }
    Ok(folder.display().to_string())
}

fn write_atomically(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let staged = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
    fs::write(&staged, bytes).unwrap();
    staged.persist(path).unwrap();
}
