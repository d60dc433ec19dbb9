# Takes one commit to staging and then, once it is live there all the way down, to production.

terraform {
  required_providers {
    flux = { source = "terraform.local/flux/flux" }
  }
}

variable "kubeconfigs" {
  description = "The path of each cluster's kubeconfig."
  type        = object({ staging = string, production = string })
}

variable "url" {
  description = "The Git repository, which has the folders clusters/staging and clusters/production."
  type        = string
}

variable "commit" {
  description = "The whole hash of the commit to promote."
  type        = string
}

variable "gate_timeout" {
  description = "How long each cluster gets to apply the commit."
  default     = "15m"
}

variable "manifests_source" {
  description = "Where Flux's manifests come from, if not from its release page."
  default     = null
}

provider "flux" {
  clusters = { for name, path in var.kubeconfigs : name => { config_path = path } }
}

locals {
  root = { api_version = "kustomize.toolkit.fluxcd.io/v1", kind = "Kustomization", namespace = "flux-system", name = "flux-system" }
}

# Each cluster is pinned to the commit, so that a later merge reaches neither before its own run.
resource "flux_bootstrap" "staging" {
  cluster          = "staging"
  manifests_source = var.manifests_source
  sync             = { url = var.url, commit = var.commit, path = "clusters/staging" }
}

resource "flux_wait" "staging" {
  cluster     = flux_bootstrap.staging.cluster
  object      = local.root
  revision    = var.commit
  descendants = true
  timeouts    = { create = var.gate_timeout, update = var.gate_timeout }
}

resource "flux_bootstrap" "production" {
  cluster          = "production"
  manifests_source = var.manifests_source
  sync             = { url = var.url, commit = flux_wait.staging.revision, path = "clusters/production" }
}

resource "flux_wait" "production" {
  cluster     = flux_bootstrap.production.cluster
  object      = local.root
  revision    = var.commit
  descendants = true
  timeouts    = { create = var.gate_timeout, update = var.gate_timeout }
}
