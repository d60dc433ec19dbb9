variable "manifests_source" {
  description = "Where Flux's manifests come from, if not from its release page."
  type        = string
  default     = null
}

# The cluster comes from KUBE_CONFIG_PATH.
provider "flux" {}

# To Flux: the repository's DBInstance can say `dbSubnetGroupName: ${subnet_group}`.
resource "flux_bootstrap" "this" {
  manifests_source = var.manifests_source

  sync = {
    url           = "https://git.example.com/platform/fleet"
    path          = "clusters/production"
    substitutions = { subnet_group = "production-private" }
  }
}

# And back: the address exists only once the database does.
resource "flux_wait" "database" {
  object    = { api_version = "rds.services.k8s.aws/v1alpha1", kind = "DBInstance", namespace = "shop", name = "orders" }
  condition = "ACK.ResourceSynced"
  fields    = { host = ".status.endpoint.address" }
  export_to = { kind = "ConfigMap", name = "database" }
  timeouts  = { create = "30m" }

  depends_on = [flux_bootstrap.this]
}

output "database_host" {
  value = flux_wait.database.values["host"]
}
