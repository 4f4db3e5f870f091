package scheduler.load

deny contains "busy" if data.load[input.node.metadata.name].value > 0.5
