package rig

import (
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// watchSeconds outlasts any test. By default the API server ends a watch after 30 to 60 minutes.
const watchSeconds int64 = 6 * 60 * 60

// watchFewest follows a list through a watch, and returns a function that gives the fewest objects that have counted at any time.
func watchFewest(t testing.TB, list runtime.Object, w watch.Interface, counts func(runtime.Object) bool) (fewest func() int) {
	t.Helper()
	counted := map[types.UID]bool{}
	see := func(o runtime.Object, gone bool) {
		if named, ok := o.(metav1.Object); ok && !gone && counts(o) {
			counted[named.GetUID()] = true
		} else if ok {
			delete(counted, named.GetUID())
		}
	}
	for _, o := range Must(meta.ExtractList(list))(t) {
		see(o, false)
	}
	var mu sync.Mutex
	low, broken := len(counted), false
	go func() {
		for e := range w.ResultChan() {
			mu.Lock()
			see(e.Object, e.Type == watch.Deleted)
			low = min(low, len(counted))
			mu.Unlock()
		}
		mu.Lock()
		defer mu.Unlock()
		broken = true
	}()
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		if broken {
			t.Fatal("a watch ended early")
		}
		return low
	}
}
