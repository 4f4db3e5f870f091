package verdict

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
)

// A rule may read nothing of a feed but the entry under the node's name; see link.Rule.ByNode.
// That entry then counts as a fact of the node, for that rule alone.

// AppendFedChanges adds to slots those whose entry in any of the feeds has changed. No slot is listed twice.
func (c *Cache) AppendFedChanges(slots []int32, feeds []string, since cluster.Stamp) []int32 {
	before := len(slots)
	for _, key := range feeds {
		slots = c.fedNodes[key].Changed(slots, since)
	}
	if len(slots) == before {
		return slots
	}
	slices.Sort(slots)
	return slices.Compact(slots)
}

// appendFedEntries appends a digest of a node's entry in each of the feeds.
func (c *Cache) appendFedEntries(key []byte, feeds []string, node string) []byte {
	for _, name := range feeds {
		entry := c.Set.Data.Feeds[name].Entries[node]
		key = facts.AppendBool(key, entry != nil)
		if entry != nil {
			key = append(key, entry.Digest[:]...)
		}
	}
	return key
}

// withFedEntries adds to reads the node's entries in the feeds that a rule reads by node.
func (r nodeReads) withFedEntries(rule *link.Rule) nodeReads {
	for _, key := range rule.ByNode {
		sum := sha256.Sum256(binary.AppendUvarint(r.digest[:], rule.Values.Feeds[key].Lineage))
		r.digest = [16]byte(sum[:])
	}
	r.feeds = rule.ByNode
	return r
}
