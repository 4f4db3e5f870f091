closed: [spot]
