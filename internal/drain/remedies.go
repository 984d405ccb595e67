package drain

import (
	v1 "github.com/nodeshed/nodeshed/api/v1"
	"github.com/nodeshed/nodeshed/internal/verdict"
)

// byEditing is a remedy that changes the removal. purpose is empty, or leads up to the command.
func (p *Pass) byEditing(kind v1.RemedyKind, purpose, flags string) v1.Remedy {
	return v1.Remedy{Kind: kind, Text: purpose + p.Edit(flags)}
}

func (p *Pass) byDisablingEviction(purpose string) v1.Remedy {
	return p.byEditing(v1.RemedyDisableEviction, purpose, "--disable-eviction")
}

// byProceeding is empty where the machine may not be deleted with its pods.
func (p *Pass) byProceeding() v1.Remedy {
	if !p.MayAbandon {
		return v1.Remedy{}
	}
	return p.byEditing(v1.RemedyProceed, "", "--drain-timeout 1s --on-timeout proceed")
}

// byNotAwaiting turns off the setting that makes the drain wait for a pod.
func (p *Pass) byNotAwaiting(pod verdict.Pod) v1.Remedy {
	kind := v1.RemedyEvictDoNotDisrupt
	if pod.Setting == verdict.SettingWaitForJobs {
		kind = v1.RemedyEvictJobs
	}
	return p.byEditing(kind, "to evict it, ", pod.Setting+"=false")
}
