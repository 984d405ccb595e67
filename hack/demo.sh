#!/bin/sh
# The script of `make demo`. It runs inside `nodeshed-sandbox up`, which sets KUBECONFIG.
set -eu
PATH="$PWD/bin:$PATH"

say() { printf '\n# %s\n' "$*"; }
show() {
	printf '$ %s\n' "$*"
	"$@"
}

say "Install the API, and run the operator from the kubeconfig."
show nodeshed install --crds-only
nodeshed-sandbox run -- nodeshed operator >"$NODESHED_SANDBOX/logs/operator.log" 2>&1 &
operator=$!
dashboard=
trap 'kill $operator $dashboard 2>/dev/null || true' EXIT

say "The fleet: two Cluster API clusters, one on a stand-in for Rancher, and one on Gardener's machine controller."
show nodeshed get pools

say "A plan changes nothing."
show nodeshed plan general-2 storage-3

say "Remove those two nodes, and no other."
show nodeshed remove general-2 storage-3 --yes --reason "demo"

say "A node with one of each hard case, and stand-ins for four operators. The plan says what becomes of each pod."
code=0
show nodeshed plan mixed-1 || code=$?
[ $code = 4 ] || { echo "expected a drain that would block, with exit code 4, and got $code" >&2; exit 1; }

say "Some requests are refused, whoever sends them."
code=0
show nodeshed remove etcd-1 etcd-2 etcd-3 --yes || code=$?
[ $code = 3 ] || { echo "expected a refusal, with exit code 3, and got $code" >&2; exit 1; }

say "The cloud's own ledger: two VMs were destroyed, and none was created since."
printf '$ nodeshed-sandbox ledger | tail -n 5\n'
nodeshed-sandbox ledger | tail -n 5

say "Rotate a pool: it grows first, and then exactly the old machines go."
show nodeshed rotate worker --cluster edge --max-surge 2 --yes --reason "demo"

say "The dashboard. Its link is good for as long as the demo runs."
printf '$ nodeshed ui\n'
link="$NODESHED_SANDBOX/logs/dashboard.link"
: >"$link"
nodeshed-sandbox run -- nodeshed ui >>"$link" 2>"$NODESHED_SANDBOX/logs/dashboard.log" &
dashboard=$!
until [ -s "$link" ]; do
	kill -0 $dashboard 2>/dev/null || { cat "$NODESHED_SANDBOX/logs/dashboard.log" >&2; exit 1; }
	sleep 0.2
done
cat "$link"

[ -t 0 ] && [ -t 1 ] || exit 0
cat <<EOF

The fleet stays up until you press Ctrl-C. In another terminal:

  export KUBECONFIG="$KUBECONFIG" NODESHED_SANDBOX="$NODESHED_SANDBOX"
  export PATH="$PWD/bin:$NODESHED_SANDBOX/bin:\$PATH"

  nodeshed get machines
  nodeshed doctor
  nodeshed scale general --by -1          # it shows which machine it picked
  nodeshed replace etcd-2                 # the machine comes back
  nodeshed plan -l sandbox.nodeshed.io/cluster=staging --cluster staging --action drain
  kubectl --context staging get pods -n shop -o wide
  nodeshed remove NODE                    # billing's node: it blocks, and says how to get past
  kubectl --context prod get nodes
EOF
wait $operator
