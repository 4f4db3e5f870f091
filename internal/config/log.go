package config

import (
	"io"
	"log/slog"
	"math"
	"strconv"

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

// CaptureKlog sends client-go's messages to log. It changes global state, so
// call it before any client is in use.
func CaptureKlog(log *slog.Logger) { klog.SetSlogLogger(log) }

// SetKlogVerbosity is needed beside CaptureKlog, because client-go asks klog itself whether to log requests.
func (c Config) SetKlogVerbosity() {
	_ = new(klog.Level).Set(strconv.Itoa(min(c.Verbosity, math.MaxInt32))) // any int32 is accepted
}
