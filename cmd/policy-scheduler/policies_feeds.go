package main

import (
	"fmt"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

type listedFeed struct {
	Key   string `json:"key"`
	File  string `json:"file"`
	Reads string `json:"reads"`
}

func listFeeds(set *evaluator.PolicySet) []listedFeed {
	var feeds []listedFeed
	for _, f := range set.Feeds() {
		feeds = append(feeds, listedFeed{Key: f.Key, File: f.File, Reads: feed.Describe(f)})
	}
	return feeds
}

func (l policyList) feedLines() string {
	var lines strings.Builder
	for _, f := range l.Feeds {
		fmt.Fprintln(&lines, textfile.Printable(fmt.Sprintf("Feed data.%s, from %s: %s", f.Key, f.File, f.Reads)))
	}
	return lines.String()
}
