package model

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const longestLag = 3 * time.Second

// faults are the chances of each mishap, for each request or write.
type faults struct {
	crash, lateWrite, lostReply, refusal, slowWrite float64
	// cutOff is set while the workload cluster answers no new request.
	cutOff bool
}

// plague lets random faults loose for a while, and counts them. Each kind is left out of some worlds, so that none hides another.
func (w *world) plague(lasts time.Duration, tally func(fault string)) {
	some := func(share, chance float64) float64 {
		if w.chance(share) {
			return chance
		}
		return 0
	}
	f := &faults{crash: some(0.4, 0.02), lateWrite: some(0.2, 0.02), lostReply: some(0.3, 0.1), refusal: some(0.3, 0.05), slowWrite: some(0.3, 0.1)}
	w.onSent = func(r *request) {
		if fault := w.befall(f, r); fault != "" {
			tally(fault)
		}
	}
	w.onServed = func(r *request) {
		switch {
		case !r.landed:
		case w.chance(f.crash):
			tally("crashes after a write")
			w.crash(w.between(0, 2*time.Second))
		case w.chance(f.lostReply):
			tally("lost replies")
			r.replyLost = true
		}
	}
	w.after(lasts, func() { *f = faults{} })

	spell := func(fault string, set func(on bool)) {
		from := w.between(0, lasts/2)
		tally(fault)
		w.after(from, func() { set(true) })
		w.after(w.between(from, lasts), func() { set(false) })
	}
	if w.chance(0.1) {
		spell("workload clusters cut off", func(on bool) {
			w.log("the workload cluster is cut off: %t", on)
			f.cutOff = on
		})
	}
	for _, l := range []lagging{
		{theControllers, "machines"}, {theControllers, "machinesets"}, {theControllers, "machinedeployments"}, {theControllers, "kubeadmcontrolplanes"}, {theOwner, "clusters"},
		{theOperator, "machines"}, {theOperator, "machinesets"}, {theOperator, "machinedeployments"}, {theOperator, "noderemovals"}, {theOperator, "noderotations"},
		{theOperator, "nodes"}, {theOperator, "pods"}, {theOperator, "poddisruptionbudgets"}, {theOperator, "deployments"},
	} {
		if by := w.between(0, longestLag); w.chance(0.2) {
			spell("lagging watches of "+string(l.reader), func(on bool) {
				if !on {
					by = 0
				}
				w.lag(l.reader, by, l.resource)
			})
		}
	}
}

// befall names the fault that a request meets on its way, if any.
func (w *world) befall(f *faults, r *request) string {
	switch {
	case r.watches():
		// An informer would try again after a random time, which no seed fixes.
	case f.cutOff && r.server == w.workload:
		r.refusal = apierrors.NewServiceUnavailable("cut off")
	case w.chance(f.refusal):
		r.refusal = apierrors.NewInternalError(errors.New("a fault"))
		if w.chance(0.5) {
			r.refusal = apierrors.NewTooManyRequests("throttled", 0)
		}
		return "API errors"
	case !r.writes():
	case w.chance(f.lateWrite):
		// This is also a leader that stalls: once its lease has lapsed, it sends nothing new.
		r.delay = w.between(0, 10*time.Second)
		w.crash(w.between(0, 2*time.Second))
		return "crashes with a write on its way"
	case w.chance(f.slowWrite):
		r.delay = w.between(0, time.Second)
		return "slow writes"
	}
	return ""
}
