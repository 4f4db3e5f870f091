package config

import (
	"context"
	"io"
	"log/slog"
	"math"
	"strconv"
	"sync/atomic"

	"k8s.io/klog/v2"
)

// JSONLogs is the LogFormat of one JSON object a line.
const JSONLogs = "json"

// Logger returns a logger of one line a message. Verbosity counts as klog's -v
// does, so 4 shows slog's debug level.
func (c Config) Logger(out io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(-c.Verbosity)}
	if c.LogFormat == JSONLogs {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// klogRelay is klog's logger for the life of the process, since replacing that one races with every client in use.
type klogRelay struct{ to atomic.Pointer[slog.Logger] }

var relay klogRelay

func init() {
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

// CaptureKlog sends client-go's messages, from the whole process, to log.
func CaptureKlog(log *slog.Logger) { relay.to.Store(log) }

// SetKlogVerbosity is needed beside CaptureKlog, because client-go asks klog itself whether to log requests.
func (c Config) SetKlogVerbosity() {
	_ = new(klog.Level).Set(strconv.Itoa(min(c.Verbosity, math.MaxInt32))) // any int32 is accepted
}
