package main

import "github.com/policyscheduler/policy-scheduler/test/workload"

// scene is what a cluster holds before any pod is measured.
type scene int

const (
	plain    scene = iota // one pod of a random size on each node
	full                  // no CPU is free anywhere
	lifelike              // nodes and pods as large as in production
	largest               // lifelike, on as many nodes as the other scenes have
)

func (s scene) isLifelike() bool { return s == lifelike || s == largest }

// trial is one scheduler's run on one backlog.
type trial struct {
	peer     bool // kube-scheduler
	workload string
	fraction int      // divides the number of pods
	perNode  bool     // there are as many pods as nodes
	policies []string // folders of examples/policies
	waiting  bool     // as many pods as there are nodes fit nowhere, and are refused before the clock starts
	churn    bool     // pods come while it runs, and each is deleted once it is bound
	gang     bool     // the pods are one gang
	reload   bool     // afterwards, time an edit of a policy
	fed      bool     // node_load is in force, and a real Prometheus feeds it
	moves    bool     // a move rule is in force, and the peak memory includes judging every running pod
	flags    []string // for the scheduler
}

type benchCase struct {
	name          string
	scene         scene
	own, baseline trial
}

func besidePeer(name string, s scene, own trial) benchCase {
	return benchCase{name, s, own, trial{peer: true, workload: own.workload, fraction: own.fraction}}
}

var cases = []benchCase{
	besidePeer("basic", plain, trial{workload: "basic", reload: true}),
	besidePeer("unique", plain, trial{workload: "unique"}),
	besidePeer("mixed", plain, trial{workload: "mixed"}),
	besidePeer("spread", plain, trial{workload: "spread"}),
	besidePeer("antiaffinity", plain, trial{workload: "antiaffinity"}),
	besidePeer("pinned", plain, trial{workload: "pinned"}),
	besidePeer("users", plain, trial{workload: "users", policies: workload.UserPolicies}),
	besidePeer("unique-cel", plain, trial{workload: "unique", policies: []string{"resources"}}),
	{"daemonset", plain, trial{workload: "daemonset"}, trial{workload: "basic"}},
	{"gang", plain, trial{workload: "basic", fraction: 3, gang: true}, trial{workload: "basic"}},
	{"waiting", plain, trial{workload: "basic", churn: true, waiting: true}, trial{workload: "basic", churn: true}},
	{"load", plain, trial{workload: "mixed", fed: true}, trial{workload: "mixed"}},
	leastServedCase,
	besidePeer("preemption", full, trial{workload: "urgent", fraction: 10}),
	quotaPreemptionCase,
	besidePeer("real", lifelike, trial{workload: "mixed"}),
	besidePeer("largest", largest, trial{workload: "mixed"}),
	besidePeer("largest-move", largest, trial{workload: "mixed", moves: true}),
}

func caseNames() (names []string) {
	for _, c := range cases {
		names = append(names, c.name)
	}
	return names
}
