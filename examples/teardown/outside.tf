# Not run against a cloud: only flux.tf is validated. One destroy removes the workloads, Flux, the cluster and its network.
variable "cluster_role_arn" {
  type = string
}

variable "node_role_arn" {
  type = string
}

resource "aws_vpc" "this" {
  cidr_block           = "10.0.0.0/16"
  enable_dns_hostnames = true
}

resource "aws_subnet" "this" {
  for_each = { eu-west-1a = 0, eu-west-1b = 1 }

  vpc_id                  = aws_vpc.this.id
  availability_zone       = each.key
  cidr_block              = cidrsubnet(aws_vpc.this.cidr_block, 4, each.value)
  map_public_ip_on_launch = true
  tags                    = { "kubernetes.io/role/elb" = "1" }
}

resource "aws_internet_gateway" "this" {
  vpc_id = aws_vpc.this.id
}

# The operators reach the cloud's API by this route, and nothing else tells Terraform that they need it.
resource "aws_route" "out" {
  route_table_id         = aws_vpc.this.main_route_table_id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.this.id
}

resource "aws_eks_cluster" "this" {
  name     = "preview"
  role_arn = var.cluster_role_arn

  vpc_config {
    subnet_ids = [for subnet in aws_subnet.this : subnet.id]
  }
}

# An operator that makes more nodes runs on these, so that it can give all of its own back.
resource "aws_eks_node_group" "system" {
  cluster_name  = aws_eks_cluster.this.name
  node_role_arn = var.node_role_arn
  subnet_ids    = [for subnet in aws_subnet.this : subnet.id]

  scaling_config {
    min_size     = 2
    desired_size = 2
    max_size     = 2
  }

  depends_on = [aws_route.out]
}

locals {
  name           = aws_eks_cluster.this.name
  host           = aws_eks_cluster.this.endpoint
  ca             = base64decode(aws_eks_cluster.this.certificate_authority[0].data)
  operators_need = [aws_eks_node_group.system.id, aws_route.out.id]
}
