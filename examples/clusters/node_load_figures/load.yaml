# What node_load's feed might hold, read at 2026-01-15T12:00:00Z. As a later source, this takes the feed's place.
load:
  busy: {value: 93, time: 1768478400}
  calm: {value: 20, time: 1768478400}
