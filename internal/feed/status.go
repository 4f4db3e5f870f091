package feed

import (
	"fmt"
	"time"
)

// Status is the state of one feed.
type Status struct {
	Key, File string
	// Up tells that the last reading succeeded. Otherwise Failure says why not, unless the first is still under way.
	Up      bool
	Failure string
	// Note says what a successful reading left out.
	Note    string
	Entries int
	// Defaulted tells that rules see the feed's default value.
	Defaulted bool
	// LastSuccess is when the values were last known to be right. It is zero until the feed has been read.
	LastSuccess time.Time
}

// Problem describes what is wrong with the feed and what follows from that, or returns "".
func (s Status) Problem() string {
	switch {
	case s.Failure != "" && s.Defaulted:
		return fmt.Sprintf("feed %s has not been read, so data.%s has its default value: %s", s.Key, s.Key, s.Failure)
	case s.Failure != "" && s.LastSuccess.IsZero():
		return fmt.Sprintf("feed %s has not been read, so rules that read data.%s fail: %s", s.Key, s.Key, s.Failure)
	case s.Failure != "":
		return fmt.Sprintf("feed %s fails, and keeps its last values: %s", s.Key, s.Failure)
	case s.Note != "":
		return fmt.Sprintf("feed %s is incomplete: %s", s.Key, s.Note)
	}
	return ""
}

// Status returns the state of each feed in force.
func (rs *Readers) Status() []Status {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.statuses()
}

// statuses needs the lock.
func (rs *Readers) statuses() []Status {
	all := make([]Status, len(rs.feeds))
	for i, f := range rs.feeds {
		r := rs.readers[definitionOf(f)]
		all[i] = r.status
		all[i].Key, all[i].File = f.Key, f.File
		if r.watching {
			all[i].LastSuccess = time.Now()
		}
	}
	return all
}

// announce needs the lock.
func (rs *Readers) announce() {
	if rs.opts.Troubled != nil {
		rs.opts.Troubled(rs.statuses())
	}
}

// report takes the outcome of a reading, and logs it if it differs from the last.
func (rs *Readers) report(r *reader, failure, note string) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r.watching = failure == "" && r.watches()
	same := r.tried && failure == r.status.Failure && note == r.status.Note
	if same || r.retired {
		return
	}
	r.tried = true
	r.status.Up = failure == ""
	r.status.Failure, r.status.Note = failure, note
	log := rs.log.With("feed", r.feed.Key, "file", r.feed.File, "entries", r.status.Entries)
	switch {
	case failure != "":
		log.Error("Cannot read a feed; still trying", "err", failure)
	case note != "":
		log.Warn("A feed is incomplete", "warning", note)
	default:
		log.Info("Read a feed")
	}
	if r.inForce {
		rs.announce()
	}
	rs.publishIfDue()
}
