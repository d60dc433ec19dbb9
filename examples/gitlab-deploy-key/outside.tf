data "gitlab_project" "fleet" {
  path_with_namespace = "platform/fleet"
}

resource "gitlab_deploy_key" "flux" {
  project = data.gitlab_project.fleet.id
  title   = "Flux"
  key     = flux_deploy_key.this.public_key
}

locals {
  url = data.gitlab_project.fleet.ssh_url_to_repo
}
