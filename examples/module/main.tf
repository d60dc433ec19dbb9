# A reusable module: Flux, syncing one cluster's folder of a Git repository.

terraform {
  required_providers {
    flux = { source = "terraform.local/flux/flux" }
  }
}

variable "url" {
  description = "The Git repository, over HTTPS."
  type        = string
}

variable "cluster_name" {
  description = "Flux syncs clusters/<name>, where it is also the variable cluster_name."
  type        = string

  validation {
    condition     = can(regex("^[a-z0-9-]+$", var.cluster_name))
    error_message = "Use lower-case letters, digits and dashes."
  }
}

variable "token" {
  description = "A token that may read the repository. Empty for a public one."
  type        = string
  default     = ""
  ephemeral   = true
}

variable "manifests_source" {
  description = "Where Flux's manifests come from, if not from its release page."
  type        = string
  default     = ""
}

resource "flux_bootstrap" "this" {
  manifests_source = var.manifests_source

  sync = {
    url            = var.url
    path           = "clusters/${var.cluster_name}"
    substitutions  = { cluster_name = var.cluster_name }
    credentials_wo = { password = var.token }
  }
}

output "objects" {
  description = "What is installed, by Kind/namespace/name."
  value       = keys(flux_bootstrap.this.objects)
}
