# Sample figures, taken at 2026-01-15T12:00:00Z and an hour before. Have your exporter rewrite this file.
load:
  busy: {percent: 93, at: 1768478400}
  calm: {percent: 20, at: 1768478400}
  silent: {percent: 5, at: 1768474800}
