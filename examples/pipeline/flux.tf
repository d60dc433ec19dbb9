# For an unattended OpenTofu pipeline. Each stage sets KUBE_CONFIG_PATH and TF_VAR_git_token, and runs one of:
#
#   tofu plan -input=false -out=plan
#   tofu apply -input=false plan
#   FLUX_FORGET_UNREACHABLE=true tofu destroy -input=false -auto-approve   # only where the cluster is destroyed too

variable "git_token" {
  description = "Being ephemeral, it is not in the saved plan, and must be given to the apply again."
  type        = string
  ephemeral   = true
}

provider "flux" {}

resource "flux_bootstrap" "this" {
  version  = "v2.8.8"
  timeouts = { create = "10m", delete = "10m" }

  sync = {
    url            = "https://git.example.com/platform/fleet"
    path           = "clusters/preview"
    credentials_wo = { password = var.git_token }
  }
}
