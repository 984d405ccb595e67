package kubeadm

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodeshed/nodeshed/sandbox/internal/cloud"
)

// etcdMember answers the calls that the controller makes to the member on one node.
type etcdMember struct {
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer
	etcd *cloud.Etcd
	node string
}

// etcdCertificate is the cluster's etcd CA itself. The controller checks the chain and not the name.
func (g Gateway) etcdCertificate(ctx context.Context) (tls.Certificate, error) {
	var ca corev1.Secret
	if err := g.Management.Get(ctx, client.ObjectKey{Namespace: g.Cluster.Namespace, Name: g.Cluster.Name + "-etcd"}, &ca); err != nil {
		return tls.Certificate{}, fmt.Errorf("reading the etcd CA: %w", err)
	}
	return tls.X509KeyPair(ca.Data[corev1.TLSCertKey], ca.Data[corev1.TLSPrivateKeyKey])
}

// serve returns when the listener closes.
func (m *etcdMember) serve(listener net.Listener, certificate tls.Certificate) {
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&certificate)))
	defer server.Stop()
	pb.RegisterClusterServer(server, m)
	pb.RegisterMaintenanceServer(server, m)
	_ = server.Serve(listener)
}

// members fails where a real member would time out. The code is one that clients do not retry.
func (m *etcdMember) members() ([]cloud.Member, error) {
	members, quorum := m.etcd.Members()
	if !slices.ContainsFunc(members, func(o cloud.Member) bool { return o.Node == m.node && o.Healthy }) {
		return nil, status.Errorf(codes.FailedPrecondition, "no etcd member runs on %s", m.node)
	}
	if !quorum {
		return nil, status.Error(codes.FailedPrecondition, "etcd has lost quorum")
	}
	return members, nil
}

// Status names the oldest healthy member as the leader.
func (m *etcdMember) Status(context.Context, *pb.StatusRequest) (*pb.StatusResponse, error) {
	members, err := m.members()
	if err != nil {
		return nil, err
	}
	leader := members[slices.IndexFunc(members, func(o cloud.Member) bool { return o.Healthy })]
	return &pb.StatusResponse{Header: &pb.ResponseHeader{}, Leader: leader.ID}, nil
}

func (m *etcdMember) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	members, err := m.members()
	if err != nil {
		return nil, err
	}
	list := &pb.MemberListResponse{Header: &pb.ResponseHeader{}}
	for _, member := range members {
		list.Members = append(list.Members, &pb.Member{ID: member.ID, Name: member.Node})
	}
	return list, nil
}

func (m *etcdMember) MemberRemove(ctx context.Context, req *pb.MemberRemoveRequest) (*pb.MemberRemoveResponse, error) {
	members, err := m.members()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(members, func(o cloud.Member) bool { return o.ID == req.ID })
	if i < 0 {
		return nil, rpctypes.ErrGRPCMemberNotFound
	}
	// A removal that has begun ends even if the caller gives up.
	for {
		wait, err := m.etcd.Leave(context.WithoutCancel(ctx), members[i].Machine)
		if wait == 0 {
			return &pb.MemberRemoveResponse{Header: &pb.ResponseHeader{}}, err
		}
		time.Sleep(wait)
	}
}

// MoveLeader only agrees: the controller removes the old leader next, which moves the lead.
func (m *etcdMember) MoveLeader(context.Context, *pb.MoveLeaderRequest) (*pb.MoveLeaderResponse, error) {
	return &pb.MoveLeaderResponse{Header: &pb.ResponseHeader{}}, nil
}

func (m *etcdMember) Alarm(context.Context, *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	return &pb.AlarmResponse{Header: &pb.ResponseHeader{}}, nil
}
