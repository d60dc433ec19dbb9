# Not run against Talos: only flux.tf is validated. One apply goes from a machine in maintenance mode to a synced Flux.
variable "node" {
  type = string
}

resource "talos_machine_secrets" "this" {}

data "talos_machine_configuration" "this" {
  cluster_name     = "home"
  cluster_endpoint = "https://${var.node}:6443"
  machine_type     = "controlplane"
  machine_secrets  = talos_machine_secrets.this.machine_secrets

  # Talos installs neither a plugin nor kube-proxy, since Cilium does the work of both.
  config_patches = [yamlencode({
    cluster = {
      network                        = { cni = { name = "none" } }
      proxy                          = { disabled = true }
      allowSchedulingOnControlPlanes = true
    }
  })]
}

resource "talos_machine_configuration_apply" "this" {
  node                        = var.node
  client_configuration        = talos_machine_secrets.this.client_configuration
  machine_configuration_input = data.talos_machine_configuration.this.machine_configuration
}

resource "talos_machine_bootstrap" "this" {
  node                 = talos_machine_configuration_apply.this.node
  client_configuration = talos_machine_secrets.this.client_configuration
}

resource "talos_cluster_kubeconfig" "this" {
  node                 = talos_machine_bootstrap.this.node
  client_configuration = talos_machine_secrets.this.client_configuration
}

data "helm_template" "cilium" {
  name         = "cilium"
  namespace    = "kube-system"
  repository   = "https://helm.cilium.io"
  chart        = "cilium"
  version      = "1.18.4"
  kube_version = "1.34.0"

  values = [yamlencode({
    ipam     = { mode = "kubernetes" }
    operator = { replicas = 1 }

    # With no kube-proxy, Cilium reaches the API server through the proxy that Talos runs on each node.
    kubeProxyReplacement = true
    k8sServiceHost       = "localhost"
    k8sServicePort       = 7445

    # Talos mounts the cgroups itself, and lets no workload load a kernel module.
    cgroup = { autoMount = { enabled = false }, hostRoot = "/sys/fs/cgroup" }
    securityContext = {
      capabilities = {
        ciliumAgent      = ["CHOWN", "DAC_OVERRIDE", "FOWNER", "IPC_LOCK", "KILL", "NET_ADMIN", "NET_RAW", "SETGID", "SETUID", "SYS_ADMIN", "SYS_RESOURCE"]
        cleanCiliumState = ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"]
      }
    }

    # The certificates are made in the cluster, so this data source puts no key in state.
    hubble = { tls = { auto = { method = "cronJob" } } }
  })]
}

locals {
  cilium      = data.helm_template.cilium.manifest
  host        = talos_cluster_kubeconfig.this.kubernetes_client_configuration.host
  ca          = base64decode(talos_cluster_kubeconfig.this.kubernetes_client_configuration.ca_certificate)
  certificate = base64decode(talos_cluster_kubeconfig.this.kubernetes_client_configuration.client_certificate)
  key         = base64decode(talos_cluster_kubeconfig.this.kubernetes_client_configuration.client_key)
}
