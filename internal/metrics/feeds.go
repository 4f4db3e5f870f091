package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Feed is the state of one feed in force.
type Feed struct {
	Key         string
	Up          bool
	Entries     int
	LastSuccess time.Time // zero until the feed has been read
}

var (
	feedUp      = describe("policy_scheduler_feed_up", "1 if the last reading of a feed succeeded.", "feed")
	feedEntries = describe("policy_scheduler_feed_entries", "Entries that rules see in a feed.", "feed")
	feedSuccess = describe("policy_scheduler_feed_last_success_timestamp_seconds",
		"When a feed's values were last known to be right, or 0 if it has never been read.", "feed")
)

// WatchFeeds adds the gauges of feeds, which are read at each scrape. Call it once.
func (m *Metrics) WatchFeeds(feeds func() []Feed) {
	if m == nil {
		return
	}
	m.registry.MustRegister(uncheckedCollector(func(out chan<- prometheus.Metric) {
		for _, f := range feeds() {
			out <- prometheus.MustNewConstMetric(feedUp, prometheus.GaugeValue, float64(oneIf(f.Up)), f.Key)
			out <- prometheus.MustNewConstMetric(feedEntries, prometheus.GaugeValue, float64(f.Entries), f.Key)
			out <- prometheus.MustNewConstMetric(feedSuccess, prometheus.GaugeValue, float64(max(0, f.LastSuccess.Unix())), f.Key)
		}
	}))
}
