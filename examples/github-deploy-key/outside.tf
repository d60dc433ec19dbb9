data "github_repository" "fleet" {
  name = "fleet"
}

data "github_ssh_keys" "host" {}

resource "github_repository_deploy_key" "flux" {
  repository = data.github_repository.fleet.name
  title      = "Flux"
  key        = flux_deploy_key.this.public_key
  read_only  = true
}

locals {
  url         = data.github_repository.fleet.ssh_clone_url
  known_hosts = join("\n", formatlist("github.com %s", data.github_ssh_keys.host.keys))
}
