//! Generates the gRPC server stubs, names the build, and stages the release that `FLUX_EMBED` names. protox stands in
//! for protoc.

use std::{
    env,
    error::Error,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use walkdir::WalkDir;

fn main() -> Result<(), Box<dyn Error>> {
    name_build()?;
    stage_release()?;
    let files = ["proto/tfplugin6.proto", "proto/plugin.proto"];
    for file in files {
        println!("cargo::rerun-if-changed={file}");
    }
    tonic_prost_build::configure().build_client(false).compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}

/// Many commits have one version, so only a digest of the source tells whether two builds render alike.
fn name_build() -> Result<(), Box<dyn Error>> {
    let mut hasher = DefaultHasher::new();
    for root in ["src", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={root}");
        for entry in WalkDir::new(root).sort_by_file_name() {
            let entry = entry?;
            if entry.file_type().is_file() {
                fs::read(entry.path())?.hash(&mut hasher);
            }
        }
    }
    println!("cargo::rustc-env=FLUX_PROVIDER_BUILD={}+{:016x}", env::var("CARGO_PKG_VERSION")?, hasher.finish());
    Ok(())
}

/// `FLUX_EMBED` is a folder such as `download/v2.8.8`, with a release's archive and checksums file.
fn stage_release() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=FLUX_EMBED");
    let (mut checksums, mut archive) = (Vec::new(), Vec::new());
    if let Some(folder) = env::var_os("FLUX_EMBED").filter(|folder| !folder.is_empty()).map(PathBuf::from) {
        let version = folder.file_name().ok_or("FLUX_EMBED must end in the version")?.to_string_lossy();
        let read = |name: &str| fs::read(folder.join(name)).map_err(|error| format!("FLUX_EMBED: {name}: {error}"));
        checksums = read(&format!("flux_{}_checksums.txt", version.trim_start_matches('v')))?;
        archive = read("manifests.tar.gz")?;
        println!("cargo::rustc-env=FLUX_EMBED_VERSION={version}");
        println!("cargo::rerun-if-changed={}", folder.display());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("embedded-checksums"), checksums)?;
    Ok(fs::write(out.join("embedded-archive"), archive)?)
}
