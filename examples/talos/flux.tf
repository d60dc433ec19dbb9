provider "flux" {
  kubernetes = {
    host                   = local.host
    cluster_ca_certificate = local.ca
    client_certificate     = local.certificate
    client_key             = local.key
  }
}

resource "flux_prerequisite" "cilium" {
  manifests_wo = [local.cilium]
  handed_to    = "HelmRelease"
  namespace    = "kube-system"
}

# The repository has a HelmRelease with the same chart and values, which takes the plugin over.
resource "flux_bootstrap" "this" {
  sync = {
    url  = "https://git.example.com/fleet.git"
    path = "clusters/home"
  }

  depends_on = [flux_prerequisite.cilium]
}
