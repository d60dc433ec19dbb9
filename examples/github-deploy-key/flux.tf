provider "flux" {
  kubernetes = { config_path = "~/.kube/config" }
}

resource "flux_deploy_key" "this" {
  known_hosts = local.known_hosts
}

# Flux keeps trying until GitHub has the key, so this needs no depends_on.
resource "flux_bootstrap" "this" {
  sync = {
    url             = local.url
    path            = "clusters/production"
    existing_secret = flux_deploy_key.this.name
  }
}
