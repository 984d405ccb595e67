package site

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Dir is the folder that holds everything a sandbox writes.
type Dir string

const lockName = "sandbox.lock"

// Kubeconfig has a context for the management cluster and for each workload cluster.
func (d Dir) Kubeconfig() string { return d.path("kubeconfig") }

// Bin holds kubectl.
func (d Dir) Bin() string { return d.path("bin") }

// Cache keeps kubectl's cache out of the user's home.
func (d Dir) Cache() string { return d.path("cache") }

// Control tells other commands how to reach the running sandbox.
func (d Dir) Control() string { return d.path("control.json") }

func (d Dir) logs() string { return d.path("logs") }
func (d Dir) pki() string  { return d.path("pki") }
func (d Dir) etcd() string { return d.path("etcd") }

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// claim locks the folder and clears what an earlier sandbox left in it. It
// refuses a folder with anything else, which could be the user's own.
func (d Dir) claim() (*flock.Flock, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(d.path(lockName)); err != nil && len(entries) > 0 {
		return nil, fmt.Errorf("%s has files that are not a sandbox's; give --dir an empty or new folder", d)
	}
	lock := flock.New(d.path(lockName))
	if locked, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("a sandbox is already running in %s; stop it, or give --dir another folder", d)
	}
	errs := []error{os.RemoveAll(d.Kubeconfig()), os.RemoveAll(d.Control())}
	for _, sub := range []string{d.Bin(), d.Cache(), d.logs(), d.pki(), d.etcd()} {
		errs = append(errs, os.RemoveAll(sub), os.Mkdir(sub, 0o700))
	}
	self, err := os.Executable()
	return lock, errors.Join(append(errs, err, os.Symlink(self, filepath.Join(d.Bin(), "kubectl")))...)
}
