apiVersion: v2
name: nodeshed
description: Removes exactly the nodes you name from Cluster API, Rancher and Gardener pools
type: application
version: 0.1.0
