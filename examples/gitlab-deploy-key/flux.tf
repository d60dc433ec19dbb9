provider "flux" {
  kubernetes = { config_path = "~/.kube/config" }
}

resource "flux_deploy_key" "this" {
  # Trusts the first answer. Where you have the host's keys, set known_hosts instead.
  scan_host = "gitlab.com"
  triggers  = { rotated = "2026" }
}

resource "flux_bootstrap" "this" {
  sync = {
    url             = local.url
    path            = "clusters/production"
    existing_secret = flux_deploy_key.this.name
  }
}
