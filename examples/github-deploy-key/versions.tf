terraform {
  required_providers {
    flux   = { source = "terraform.local/flux/flux" }
    github = { source = "integrations/github" }
  }
}
