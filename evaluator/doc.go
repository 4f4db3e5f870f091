// Package evaluator compiles Rego and CEL policies, and turns a pod and a view of a cluster
// into a decision. It does no I/O, and is the same code that the scheduler decides with.
//
// A program takes four steps:
//
//  1. [Compile] one or more [Source] values into a [PolicySet]. [Builtin] is the shipped policies.
//  2. Put nodes, pods and other objects in a [Cluster], and keep it up to date.
//  3. Make an [Evaluator] with [New], and give it the set with [Evaluator.Use].
//  4. Call [Evaluator.Decide] for each pending pod, and tell the cluster where the pod went.
//
// A refusal is no Go error: it is a [Decision] without a node. A filter that fails to run refuses the node.
//
// A PolicySet may be shared between goroutines. An Evaluator and its Cluster belong to one.
package evaluator
