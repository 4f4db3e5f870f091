# METADATA
# description: Keeps pods out of closed pools.
# custom:
#   mode: audit
#   order: 20
#   params: {also_closed: []}
package scheduler.guard

import data.pools

applies if not input.pod.metadata.labels.exempt

deny contains "node(s) were in a closed pool" if pools.of(input.node) in data.closed

deny contains "node(s) were in a pool that the settings close" if pools.of(input.node) in input.params.also_closed

# The first release accepts data that nothing defines, and a rule that nothing uses.
deny contains "node(s) were listed" if data.optional[input.node.metadata.name]

leftover := 1
