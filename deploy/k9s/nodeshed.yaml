# A k9s plugin. Copy it to the folder `plugins` beside k9s's config.yaml, or merge it into plugins.yaml; `k9s info` shows where those are.
# Names are passed as arguments, so the shell never reads them.
plugins:
  nodeshed-plan:
    shortCut: Shift-L
    description: Plan drain
    scopes: [nodes]
    command: sh
    background: false
    args: [-c, &show 'nodeshed "$@"; printf "\nPress Enter to go back. "; read -r _', nodeshed, plan, --action, drain, $NAME, --context, $CONTEXT]
  nodeshed-drain:
    shortCut: Shift-D
    description: Drain (nodeshed)
    scopes: [nodes]
    dangerous: true
    command: sh
    background: false
    args: [-c, *show, nodeshed, drain, $NAME, --context, $CONTEXT]
  nodeshed-check:
    shortCut: Shift-K
    description: Check drains
    scopes: [nodes]
    command: sh
    background: false
    args: [-c, *show, nodeshed, check, --context, $CONTEXT]
