//! A Terraform and OpenTofu provider that installs Flux and removes it cleanly.
//!
//! Dependencies point one way:
//! `provider` > {`installation`, `deploy_key`, `status`, `wait`} > `operation` > {`cluster`, `flux`, `git`, `release`} >
//! `access` > {`manifest`, `ssh`}.
//! Only `provider` uses `terraform`, and only the binary uses `plugin`; those two know nothing of Flux.
//! The modules in braces never use each other. `flux` and `manifest` do no I/O. Any module may use `mask`.

mod access;
mod cluster;
mod deploy_key;
mod flux;
mod free_text;
mod git;
mod home;
mod input;
mod installation;
mod manifest;
mod mask;
mod operation;
pub mod plugin;
pub mod provider;
mod release;
mod retry;
mod signatures;
mod ssh;
mod status;
mod tcp;
pub mod terraform;
#[cfg(test)]
mod testing;
mod trust;
mod wait;
mod words;
