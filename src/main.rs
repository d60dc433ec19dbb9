//! The plugin's entry point, and the little that it does when run by hand.

mod self_install;

use std::{
    env,
    error::Error,
    io::{self, Write},
    panic,
    process::ExitCode,
};

use terraform_provider_flux::{plugin, provider::Flux, terraform};

/// A large destroy makes many small and short-lived values, with which musl's own allocator is slow.
#[cfg(target_env = "musl")]
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;

const NAME: &str = env!("CARGO_PKG_NAME");
const VERSION: &str = env!("CARGO_PKG_VERSION");
const SOURCE_ADDRESS: &str = "terraform.local/flux/flux";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).map(|argument| argument.to_string_lossy().into_owned()).collect();
    let result = match arguments.iter().map(|argument| argument.trim_start_matches('-')).collect::<Vec<_>>()[..] {
        [] if plugin::started_by_cli() => serve(plugin::serve),
        ["debug"] => serve(|routes| plugin::serve_for_debugging(routes, SOURCE_ADDRESS)),
        ["install"] => self_install::run(None),
        ["install", _] => self_install::run(Some(&arguments[1])),
        ["version" | "V"] => writeln!(io::stdout(), "{NAME} {VERSION}").map_err(Into::into),
        ["help" | "h"] => writeln!(io::stdout(), "{}", usage()).map_err(Into::into),
        _ => Err(usage().into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve<F>(server: impl FnOnce(tonic::service::Routes) -> F) -> Result<(), Box<dyn Error>>
where
    F: Future<Output = Result<(), plugin::Error>>,
{
    plugin::logging::start();
    // The message is left out, since it might quote a value.
    panic::set_hook(Box::new(|info| log::error!("panicked at {:?}", info.location())));
    // The work is nearly all waiting, and each thread costs memory.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let result = runtime.block_on(server(terraform::routes::<Flux>()));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    Ok(result?)
}

fn usage() -> String {
    format!(
        "{NAME} {VERSION} is a provider plugin that installs Flux on Kubernetes and removes it cleanly.
Terraform or OpenTofu starts it; its source address is {SOURCE_ADDRESS}.

  install [FOLDER]  copy this program to the CLI's local plugin folder, or to a filesystem mirror
  --debug           serve until Ctrl-C, for a CLI to attach to
  --version         print the version"
    )
}
