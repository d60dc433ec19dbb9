//! Generates the gRPC server stubs. protox stands in for protoc, so a build needs only Rust.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files = ["proto/tfplugin6.proto", "proto/plugin.proto"];
    for file in files {
        println!("cargo::rerun-if-changed={file}");
    }
    tonic_prost_build::configure().build_client(false).compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
