variable "clusters" {
  description = "By kubeconfig context. To retire one, apply with retired = true, and only then remove its entry."
  type        = map(object({ retired = optional(bool, false) }))
}

provider "flux" {
  clusters = { for name, _ in var.clusters : name => { config_path = "~/.kube/config", config_context = name } }
}

resource "flux_bootstrap" "this" {
  for_each = { for name, cluster in var.clusters : name => cluster if !cluster.retired }

  cluster = each.key
  sync = {
    url  = "https://git.example.com/platform/fleet"
    path = "clusters/${each.key}"
  }
}
