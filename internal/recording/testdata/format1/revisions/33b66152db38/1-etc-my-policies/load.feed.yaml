load: {prometheus: {query: busy, key: node}}
