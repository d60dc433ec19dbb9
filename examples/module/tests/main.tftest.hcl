# With KUBE_CONFIG_PATH set to a cluster that may be thrown away, and url set to a repository that it can reach.

variables {
  url          = "https://git.example.com/platform/fleet"
  cluster_name = "test"
  token        = ""
}

run "a_public_repository_needs_no_secret" {
  assert {
    condition     = contains(output.objects, "Kustomization/flux-system/flux-system") && !contains(output.objects, "Secret/flux-system/flux-system")
    error_message = "Expected a sync and no Secret."
  }
}

run "a_bad_name_is_refused" {
  command = plan

  variables {
    cluster_name = "../other"
  }

  expect_failures = [var.cluster_name]
}
