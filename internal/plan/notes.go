package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	v1 "github.com/nodeshed/nodeshed/api/v1"
)

// volatile is a part of an objection that changes as unrelated nodes come and go. A waiver's fingerprint leaves it out.
type volatile string

// refuse records an objection, as a warning if the removal waives its guard.
func (p *planner) refuse(guard v1.Guard, format string, args ...any) {
	p.addRefusal(v1.Refusal{Guard: guard, Message: fmt.Sprintf(format, args...)}, fingerprint(format, args...))
}

// refuseWithRemedies is refuse where a drain setting gets past the guard. advice is the remedies as one clause.
func (p *planner) refuseWithRemedies(guard v1.Guard, problem, advice string, remedies ...v1.Remedy) {
	p.addRefusal(v1.Refusal{Guard: guard, Message: problem + "; " + advice, Problem: problem, Remedies: remedies}, fingerprint(problem))
}

func (p *planner) addRefusal(r v1.Refusal, fingerprint string) {
	needsWorker := r.Guard == v1.GuardLastWorker && p.Cluster.NeedsWorker
	r.Waivable = slices.Contains(v1.WaivableGuards(), r.Guard) && !needsWorker
	if r.Waivable && slices.Contains(p.Spec.Allow, r.Guard) {
		p.waive(r, fingerprint)
	} else if !slices.ContainsFunc(p.plan.Refusals, func(have v1.Refusal) bool { return have.Guard == r.Guard && have.Message == r.Message }) {
		p.plan.Refusals = append(p.plan.Refusals, r)
	}
}

func (p *planner) waive(r v1.Refusal, fingerprint string) {
	lead := string(r.Guard) + " is waived: "
	p.addWarning(lead+r.Message,
		v1.Warning{Kind: v1.WarningWaived, Guard: r.Guard, Message: lead + cmp.Or(r.Problem, r.Message), Remedies: r.Remedies, Fingerprint: fingerprint})
	if !slices.Contains(p.plan.Waived, r.Guard) {
		p.plan.Waived = append(p.plan.Waived, r.Guard)
	}
}

// fingerprint hashes an objection, without its volatile parts.
func fingerprint(objection string, parts ...any) string {
	hash := sha256.New()
	fmt.Fprintln(hash, objection)
	for _, part := range parts {
		if _, skip := part.(volatile); !skip {
			fmt.Fprintln(hash, part)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func (p *planner) warn(kind v1.WarningKind, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	p.addWarning(message, v1.Warning{Kind: kind, Message: message})
}

func (p *planner) warnWithRemedy(kind v1.WarningKind, message string, remedy v1.Remedy) {
	p.addWarning(message+"; "+remedy.Text, v1.Warning{Kind: kind, Message: message, Remedies: v1.Remedies{remedy}})
}

func (p *planner) addWarning(sentence string, w v1.Warning) {
	if !slices.Contains(p.plan.Warnings, sentence) {
		p.plan.AddWarning(sentence, w)
	}
}
