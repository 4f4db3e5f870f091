package kube

import (
	"cmp"
	"log/slog"

	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/shadow"
)

// NewShadow is New for a scheduler that only reads: see package shadow. It starts nothing, and never leads.
func NewShadow(client kubernetes.Interface, opts loop.Options) *Scheduler {
	s := &Scheduler{client: client, log: cmp.Or(opts.Log, slog.New(slog.DiscardHandler))}
	watcher := shadow.New(writer{scheduler: s}, opts)
	s.intake, s.loop = watcher, watcher.Loop()
	return s
}
