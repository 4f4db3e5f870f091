package election

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/component-base/config"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

const patience = 30 * time.Second

var plane *controlplane.ControlPlane

func TestMain(m *testing.M) {
	var err error
	if plane, err = controlplane.Start(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer plane.Stop()
	m.Run()
}

type candidate struct {
	next     http.RoundTripper
	cutOff   atomic.Bool
	requests atomic.Int64
	leading  chan struct{}
	result   chan error
	stop     context.CancelFunc
}

func (c *candidate) RoundTrip(request *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	if c.cutOff.Load() {
		return nil, errors.New("injected: no route")
	}
	return c.next.RoundTrip(request)
}

// newLease returns a lease that outlasts the test unless it is released.
func newLease(t *testing.T) config.LeaderElectionConfiguration {
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, before) })
	return config.LeaderElectionConfiguration{
		ResourceNamespace: "kube-system", ResourceName: rand.String(8),
		LeaseDuration: metav1.Duration{Duration: 2 * time.Hour},
		RenewDeadline: metav1.Duration{Duration: time.Hour},
		RetryPeriod:   metav1.Duration{Duration: 20 * time.Millisecond},
	}
}

func campaign(t *testing.T, lease config.LeaderElectionConfiguration, identity string) *candidate {
	ctx, cancel := context.WithCancel(t.Context())
	c := &candidate{leading: make(chan struct{}), result: make(chan error, 1), stop: cancel}
	connection := rest.CopyConfig(plane.Config)
	connection.Wrap(func(next http.RoundTripper) http.RoundTripper { c.next = next; return c })
	go func() {
		defer close(c.result)
		c.result <- Run(ctx, Options{
			Client: kubernetes.NewForConfigOrDie(connection), Lease: lease, Identity: identity,
			Log: slog.New(slog.DiscardHandler), Lead: func() { close(c.leading) },
		})
	}()
	t.Cleanup(func() { <-c.result })
	return c
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func holder(t *testing.T, lease config.LeaderElectionConfiguration) string {
	t.Helper()
	got, err := plane.Client.CoordinationV1().Leases(lease.ResourceNamespace).Get(t.Context(), lease.ResourceName, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return *got.Spec.HolderIdentity
}

func TestStoppingHandsOver(t *testing.T) {
	lease := newLease(t)
	leader := campaign(t, lease, "leader")
	receive(t, leader.leading)
	standby, quitter := campaign(t, lease, "standby"), campaign(t, lease, "quitter")
	for standby.requests.Load() < 3 || quitter.requests.Load() < 3 {
		time.Sleep(lease.RetryPeriod.Duration)
	}
	quitter.stop()
	if err := receive(t, quitter.result); err != nil || holder(t, lease) != "leader" {
		t.Fatalf("after a standby stopped: got %v and holder %q", err, holder(t, lease))
	}
	select {
	case <-standby.leading:
		t.Fatal("two leaders")
	default:
	}

	leader.stop()
	if err := receive(t, leader.result); err != nil {
		t.Fatal(err)
	}
	receive(t, standby.leading)
	if got := holder(t, lease); got != "standby" {
		t.Errorf("got holder %q", got)
	}
}

func TestLeaderThatCannotRenewLoses(t *testing.T) {
	lease := newLease(t)
	lease.RenewDeadline.Duration = time.Second
	leader := campaign(t, lease, "leader")
	receive(t, leader.leading)
	leader.cutOff.Store(true)
	if err := receive(t, leader.result); !errors.Is(err, ErrLost) || !strings.Contains(err.Error(), "kube-system/"+lease.ResourceName) {
		t.Errorf("got %v, want ErrLost with the lease's name", err)
	}
}

func TestLeaderLosesAsSoonAsItSeesAnotherHolder(t *testing.T) {
	lease := newLease(t)
	leader := campaign(t, lease, "leader")
	receive(t, leader.leading)
	if _, err := plane.Client.CoordinationV1().Leases(lease.ResourceNamespace).Patch(t.Context(), lease.ResourceName, types.MergePatchType,
		[]byte(`{"spec":{"holderIdentity":"successor"}}`), metav1.PatchOptions{}); err != nil {
		t.Fatal(err)
	}
	if err := receive(t, leader.result); !errors.Is(err, ErrLost) || holder(t, lease) != "successor" {
		t.Errorf("got %v and holder %q, want ErrLost and the successor", err, holder(t, lease))
	}
}
