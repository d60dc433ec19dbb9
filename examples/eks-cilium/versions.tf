terraform {
  required_providers {
    flux = { source = "terraform.local/flux/flux" }
    aws  = { source = "hashicorp/aws" }
    helm = { source = "hashicorp/helm" }
  }
}
