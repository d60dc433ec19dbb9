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

resource "flux_bootstrap" "this" {
  on_destroy = "drain"

  drain = {
    # The disks of StatefulSets go too, with their data.
    delete_claims = true
    # A load balancer that stays would block the network's destroy. This says so while the cluster is still there.
    fail_on_leftovers = true
  }

  # A cloud may take a quarter of an hour to delete a database.
  timeouts = { delete = "45m" }

  sync = {
    url  = "https://git.example.com/fleet.git"
    path = "clusters/preview"
  }

  # A destroy goes in reverse, so the operators have their nodes, routes and rights until the drain has ended.
  depends_on = [local.operators_need]
}
