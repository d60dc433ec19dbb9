terraform {
  required_providers {
    flux   = { source = "terraform.local/flux/flux" }
    google = { source = "hashicorp/google" }
  }
}
