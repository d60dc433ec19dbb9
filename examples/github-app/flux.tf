variable "app_private_key" {
  description = "The private key of the GitHub App, in PEM."
  type        = string
  ephemeral   = true
}

provider "flux" {
  kubernetes = { config_path = "~/.kube/config" }
}

resource "flux_bootstrap" "this" {
  sync = {
    url  = "https://github.com/example/fleet"
    path = "clusters/production"
    credentials_wo = {
      github_app = { id = "1234", installation_id = "5678", private_key = var.app_private_key }
    }
  }
}
