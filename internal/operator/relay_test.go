package operator

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/go-logr/logr"
)

func TestAProviderOnEveryInterfaceAdvertisesItsPod(t *testing.T) {
	for _, c := range []struct{ listen, podIP, want string }{
		{":8086", "10.0.0.7", "10.0.0.7:8086"},
		{"[::]:8086", "fd00::7", "[fd00::7]:8086"},
		{"127.0.0.1:8086", "10.0.0.7", "127.0.0.1:8086"},
		{":8086", "", ""},
		{"", "10.0.0.7", ""},
	} {
		t.Setenv(podIPVariable, c.podIP)
		if got := advertised(c.listen); got != c.want {
			t.Errorf("%q in pod %q: got %q, want %q", c.listen, c.podIP, got, c.want)
		}
	}
}

func TestANewLeaderDropsWhatItPassedToASilentOne(t *testing.T) {
	listen := func() net.Listener {
		l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		return l
	}
	silent, elected := listen(), make(chan struct{})
	standby := newRelay(listen(), logr.Discard(), true, func(context.Context) (string, error) { return silent.Addr().String(), nil })
	go standby.run(t.Context(), elected)
	autoscaler, err := new(net.Dialer).DialContext(t.Context(), "tcp", standby.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer autoscaler.Close()
	passed, err := silent.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer passed.Close()
	close(elected)
	if _, err := io.ReadAll(autoscaler); err != nil {
		t.Errorf("the connection ended with %v", err)
	}
}
