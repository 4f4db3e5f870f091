// Package logging makes the scheduler's logger, and sends the Kubernetes libraries' messages to it.
package logging

import (
	"context"
	"io"
	"log/slog"
	"math"
	"strconv"
	"sync/atomic"

	"k8s.io/klog/v2"
)

// The formats of log lines.
const (
	Text = "text"
	JSON = "json" // one object a line
)

// Settings say what is logged, and how.
type Settings struct {
	Format    string
	Verbosity int
}

// Logger returns a logger of one line a message. Verbosity counts as klog's -v
// does, so 4 shows slog's debug level.
func (s Settings) Logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(-s.Verbosity)}
	if s.Format == JSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// klogRelay is klog's logger for the life of the process, since replacing that one races with every client in use.
type klogRelay struct{ to atomic.Pointer[slog.Logger] }

var relay klogRelay

// RelayKlog sends klog's messages to the default logger, until CaptureKlog names another.
// Call it once, before any client runs.
func RelayKlog() {
	relay.to.Store(slog.Default())
	klog.SetSlogLogger(slog.New(&relay))
}

func (r *klogRelay) target() slog.Handler { return r.to.Load().Handler() }

func (r *klogRelay) Enabled(ctx context.Context, level slog.Level) bool {
	return r.target().Enabled(ctx, level)
}

func (r *klogRelay) Handle(ctx context.Context, record slog.Record) error {
	return r.target().Handle(ctx, record)
}

func (r *klogRelay) WithAttrs(attrs []slog.Attr) slog.Handler { return r.target().WithAttrs(attrs) }
func (r *klogRelay) WithGroup(name string) slog.Handler       { return r.target().WithGroup(name) }

// CaptureKlog sends the messages that RelayKlog relays, from the whole process, to log.
func (s Settings) CaptureKlog(log *slog.Logger) {
	relay.to.Store(log)
	// client-go asks klog itself whether to log requests. Any int32 is accepted.
	_ = new(klog.Level).Set(strconv.Itoa(min(s.Verbosity, math.MaxInt32)))
}
