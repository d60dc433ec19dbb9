terraform {
  required_providers {
    flux       = { source = "terraform.local/flux/flux" }
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}

variable "kubeconfig" {
  description = "The kubeconfig of the cluster to install Flux on."
  type        = string
}

variable "manifests_source" {
  description = "Where Flux's manifests come from, if not from its release page."
  type        = string
  default     = null
}

provider "kubernetes" {
  config_path = var.kubeconfig
}

provider "flux" {
  kubernetes = { config_path = var.kubeconfig }
}

# The namespace is yours. On destroy it goes after Flux, with no finalizer left to hold it.
resource "kubernetes_namespace_v1" "flux" {
  metadata {
    name = "flux-system"
  }
}

resource "flux_bootstrap" "this" {
  namespace        = kubernetes_namespace_v1.flux.metadata[0].name
  version          = "v2.8.8"
  manifests_source = var.manifests_source
}
