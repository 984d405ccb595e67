package rig

import (
	"os"
	"os/exec"
	"path/filepath"
)

// StartOperatorFrom is StartOperator for another build.
func (s *Sandbox) StartOperatorFrom(binary, kubeconfig string, args ...string) (*Operator, error) {
	kubeconfig, err := s.asAccount(kubeconfig, args)
	if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(filepath.Join(s.Dir, "logs"), "operator-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	o := &Operator{Cmd: exec.Command(binary, append([]string{"operator"}, args...)...), log: log.Name()}
	o.Env, o.Stderr = append(s.env(kubeconfig), s.OperatorEnv...), log
	dieWithParent(o.Cmd)
	return o, o.Start()
}
