# METADATA
# description: A label holds back some of a node's CPU.
package scheduler.reserved

_reserved := to_number(input.node.metadata.labels["example.com/reserved-millicores"])

_fits if input.requests.cpu * 2 <= (input.allocatable.cpu - input.requested.cpu) - (_reserved * 8)

deny contains "node(s) would use their reserve" if not _fits
