# Not run against a cloud: only flux.tf is validated. One apply makes the cluster, its network, its nodes and Flux.
variable "cluster_role_arn" {
  type = string
}

# Cilium's operator manages the nodes' network interfaces with this role.
variable "node_role_arn" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

resource "aws_eks_cluster" "this" {
  name     = "production"
  role_arn = var.cluster_role_arn

  # EKS installs neither its own plugin, nor kube-proxy, nor CoreDNS.
  bootstrap_self_managed_addons = false

  vpc_config {
    subnet_ids = var.subnet_ids
  }
}

data "helm_template" "cilium" {
  name         = "cilium"
  namespace    = "kube-system"
  repository   = "https://helm.cilium.io"
  chart        = "cilium"
  version      = "1.18.4"
  kube_version = "1.34.0"

  values = [yamlencode({
    eni         = { enabled = true }
    ipam        = { mode = "eni" }
    routingMode = "native"

    kubeProxyReplacement = true
    k8sServiceHost       = trimprefix(aws_eks_cluster.this.endpoint, "https://")
    k8sServicePort       = 443

    # The certificates are made in the cluster, so this data source puts no key in state.
    hubble = { tls = { auto = { method = "cronJob" } } }
  })]
}

resource "aws_eks_node_group" "system" {
  cluster_name  = aws_eks_cluster.this.name
  node_role_arn = var.node_role_arn
  subnet_ids    = var.subnet_ids

  scaling_config {
    min_size     = 2
    desired_size = 2
    max_size     = 2
  }

  depends_on = [flux_prerequisite.cilium]
}

# Flux finds its repository by name.
resource "aws_eks_addon" "dns" {
  cluster_name = aws_eks_node_group.system.cluster_name
  addon_name   = "coredns"
}

locals {
  cilium     = data.helm_template.cilium.manifest
  name       = aws_eks_cluster.this.name
  host       = aws_eks_cluster.this.endpoint
  ca         = base64decode(aws_eks_cluster.this.certificate_authority[0].data)
  flux_needs = aws_eks_addon.dns.id
}
