package kube

import (
	"cmp"
	"log/slog"

	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// NewShadow is New for a scheduler that only reads: see loop.NewShadow. It starts nothing, and never leads.
func NewShadow(client kubernetes.Interface, opts loop.Options) *Scheduler {
	s := &Scheduler{client: client, log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler))}
	s.loop = loop.NewShadow(writer{scheduler: s}, opts)
	return s
}
