// Package wire is the protocol of the cluster-autoscaler's external gRPC provider, generated from provider.proto.
package wire
