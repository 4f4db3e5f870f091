package main

import (
	"context"
	"sync"

	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// addFeeds puts the readers of feeds between the server's policies and its scheduler. It starts nothing.
func (s *server) addFeeds(connection apiclient.Connection, prometheus feed.PrometheusFlags) error {
	servers, err := feedServers(&connection, prometheus)
	if err != nil {
		return err
	}
	s.feeds = feed.New(feed.Options{
		Servers: servers, Scheduler: s.scheduler, Troubled: s.reportFeeds, IsNode: s.scheduler.MayHaveNode, Log: s.log,
	})
	s.scheduler.FindFedOwnersWith(s.feeds.LookUpOwner)
	s.metrics.WatchFeeds(func() []metrics.Feed {
		var feeds []metrics.Feed
		for _, status := range s.feeds.Status() {
			feeds = append(feeds, metrics.Feed{Key: status.Key, Up: status.Up, Entries: status.Entries, LastSuccess: status.LastSuccess})
		}
		return feeds
	})
	return nil
}

// followPolicies keeps the scheduler's policies and feeds up to date until ctx ends.
func (s *server) followPolicies(ctx context.Context) {
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() { s.feeds.Run(ctx) })
	s.policies.Watch(ctx, s.feeds.SetPolicies)
}

func (s *server) reportFeeds(feeds []feed.Status) {
	var problems []layers.FeedProblem
	for _, status := range feeds {
		if problem := status.Problem(); problem != "" {
			problems = append(problems, layers.FeedProblem{File: status.File, Description: problem})
		}
	}
	s.policies.SetFeedProblems(problems)
}

// feedServers makes the clients that feeds read through. connection is nil without a cluster.
func feedServers(connection *apiclient.Connection, prometheus feed.PrometheusFlags) (servers feed.Servers, err error) {
	servers.Prometheus, err = prometheus.Open()
	if err != nil || connection == nil {
		return servers, err
	}
	config, err := connection.RESTConfig()
	if err != nil {
		return servers, err
	}
	servers.Cluster, err = feed.NewCluster(config)
	return servers, err
}
