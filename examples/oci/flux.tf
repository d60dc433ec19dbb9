variable "registry_token" {
  description = "A token that may read the fleet artifact."
  type        = string
  ephemeral   = true
}

provider "flux" {
  kubernetes = { config_path = "~/.kube/config" }
}

# Flux's own manifests and the cluster's both come from a registry.
resource "flux_bootstrap" "this" {
  version          = "v2.8.8"
  manifests_source = "oci://ghcr.io/fluxcd/flux-manifests"

  sync = {
    url            = "oci://registry.example.com/platform/fleet"
    semver         = "1.x"
    credentials_wo = { username = "flux", password = var.registry_token }
  }
}
