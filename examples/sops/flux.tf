variable "age_key" {
  description = "The age identity that decrypts the repository."
  type        = string
  ephemeral   = true
}

provider "flux" {
  kubernetes = { config_path = "~/.kube/config" }
}

resource "flux_bootstrap" "this" {
  secrets_wo = {
    sops-age = { data = { "age.agekey" = var.age_key } }
  }

  sync = {
    url               = "https://git.example.com/platform/fleet"
    path              = "clusters/production"
    decryption_secret = "sops-age"
  }
}
