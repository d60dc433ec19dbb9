terraform {
  required_providers {
    flux  = { source = "terraform.local/flux/flux" }
    helm  = { source = "hashicorp/helm" }
    talos = { source = "siderolabs/talos" }
  }
}
