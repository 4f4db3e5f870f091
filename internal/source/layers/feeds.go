package layers

import "strings"

// FeedProblem is what is wrong with a feed in force.
type FeedProblem struct {
	File        string // that defines the feed, with its source's name in front
	Description string
}

// SetFeedProblems replaces the problems of all feeds, so that their sources can tell of them.
// It never waits for a reload, so the function that Watch publishes to may call it.
func (r *Registry) SetFeedProblems(problems []FeedProblem) {
	r.feedProblems.Store(&problems)
	r.notify()
}

func (r *Registry) feedProblemsOf(l *Layer) []string {
	problems := r.feedProblems.Load()
	if problems == nil {
		return nil
	}
	var descriptions []string
	for _, problem := range *problems {
		if strings.HasPrefix(problem.File, l.name+"/") {
			descriptions = append(descriptions, problem.Description)
		}
	}
	return descriptions
}
