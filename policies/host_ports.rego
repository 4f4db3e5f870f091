# METADATA
# description: No two pods on a node hold the same host port.
# custom:
#   order: 40
#   preempt: true
#   stock: true
package scheduler.host_ports

applies if count(input.host_ports) > 0

deny contains "node(s) didn't have free ports for the requested pod ports" if {
	some wanted in input.host_ports
	some used in input.used_ports
	wanted.port == used.port
	wanted.protocol == used.protocol
	_overlap(wanted.ip, used.ip)
}

_overlap(a, b) if a == b

_overlap(a, b) if "0.0.0.0" in {a, b}
