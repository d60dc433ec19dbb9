# Not run against a cloud: only flux.tf is validated. The cluster may as well be a resource of this configuration.
data "aws_eks_cluster" "this" {
  name = "production"
}

locals {
  name = data.aws_eks_cluster.this.name
  host = data.aws_eks_cluster.this.endpoint
  ca   = base64decode(data.aws_eks_cluster.this.certificate_authority[0].data)
}
