package logging

import (
	"bytes"
	"strings"
	"testing"

	"k8s.io/klog/v2"
)

func TestKlogGoesToTheLogger(t *testing.T) {
	var log bytes.Buffer
	RelayKlog()
	settings := Settings{Verbosity: 2}
	settings.CaptureKlog(settings.Logger(&log))
	defer klog.ClearLogger()
	klog.Info("plain")
	klog.Background().V(2).Info("verbose")
	klog.Background().V(3).Info("hidden")
	if got := log.String(); !strings.Contains(got, "msg=plain") || !strings.Contains(got, "msg=verbose") || strings.Contains(got, "hidden") {
		t.Errorf("got log:\n%s", got)
	}
}
