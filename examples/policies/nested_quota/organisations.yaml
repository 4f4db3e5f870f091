# In the unit of the resource: millicores of CPU. An organisation's quota is at least the sum of its teams'.
organisations:
  research:
    quota: 4000
    teams: {vision: 2000, speech: 2000}
  product:
    quota: 2000
    teams: {search: 1000, ads: 1000}
