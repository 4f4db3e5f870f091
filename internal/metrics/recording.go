package metrics

import "github.com/prometheus/client_golang/prometheus"

var recordingUp = describe("policy_scheduler_recording_up",
	"1 while --record writes, and 0 once the cap or the disk has stopped it.")

// WatchRecording adds the gauge of --record, which is read at each scrape. Call it once.
func (m *Metrics) WatchRecording(active func() bool) {
	if m == nil {
		return
	}
	m.registry.MustRegister(uncheckedCollector(func(out chan<- prometheus.Metric) {
		out <- prometheus.MustNewConstMetric(recordingUp, prometheus.GaugeValue, float64(oneIf(active())))
	}))
}
