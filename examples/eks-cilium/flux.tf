provider "flux" {
  kubernetes = {
    host                   = local.host
    cluster_ca_certificate = local.ca

    exec = {
      api_version = "client.authentication.k8s.io/v1beta1"
      command     = "aws"
      args        = ["eks", "get-token", "--cluster-name", local.name]
    }
  }
}

# A node group is not created until its nodes are ready, which needs the plugin. So this comes before the nodes.
resource "flux_prerequisite" "cilium" {
  manifests_wo = [local.cilium]
  handed_to    = "HelmRelease"
  namespace    = "kube-system"
  wait         = false
}

# The repository has a HelmRelease with the same chart and values, which takes the plugin over.
resource "flux_bootstrap" "this" {
  sync = {
    url  = "https://git.example.com/fleet.git"
    path = "clusters/production"
  }

  depends_on = [local.flux_needs]
}
