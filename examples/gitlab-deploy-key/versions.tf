terraform {
  required_providers {
    flux   = { source = "terraform.local/flux/flux" }
    gitlab = { source = "gitlabhq/gitlab" }
  }
}
