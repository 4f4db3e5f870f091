package evaluator

// FollowsClock reports whether the passing of time alone could change a refusal: in this minute, a rule
// that has a say in refusals has read the time, or some promised room is to be given up at a time.
// Ask once every waiting pod has been rechecked in this minute.
func (e *Evaluator) FollowsClock() bool {
	for entry := range e.cache.State.Ledger.All() {
		if entry.End > 0 {
			return true
		}
	}
	return e.cache.ReadTimeThisMinute()
}
