package facts

// Pool is a kind of node that an autoscaler can add.
type Pool struct {
	Name   string            `json:"name" doc:"The value of its pool label."`
	Labels map[string]string `json:"labels" doc:"The labels that a new node would have."`
}
