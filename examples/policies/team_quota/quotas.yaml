# In the unit of the resource: millicores of CPU.
quotas:
  red: 2000
  blue: 2000
