//! Generates the gRPC server stubs, and stages the release that `FLUX_EMBED` names. protox stands in for protoc.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    stage_release()?;
    let files = ["proto/tfplugin6.proto", "proto/plugin.proto"];
    for file in files {
        println!("cargo::rerun-if-changed={file}");
    }
    tonic_prost_build::configure().build_client(false).compile_fds(protox::compile(files, ["proto"])?)?;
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
