about: Pods on one node share an inline disk only if all of them mount it read-only.
given:
- {kind: Node, metadata: {name: n1}}
- {kind: Pod, metadata: {name: first}, spec: {nodeName: n1, volumes: [{name: v0, iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 0, readOnly: true}}]}}
steps:
- create:
  - {kind: Pod, metadata: {name: reader}, spec: {volumes: [{name: v0, iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 0, readOnly: true}}]}}
  - {kind: Pod, metadata: {name: writer}, spec: {volumes: [{name: v0, iscsi: {targetPortal: "192.0.2.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 0, readOnly: false}}]}}
  expect:
  - {pod: reader, node: [n1]}
  - {pod: writer, pending: ["1 node(s) had no available disk"]}
- delete:
  - {kind: Pod, metadata: {name: first}}
  - {kind: Pod, metadata: {name: reader}}
  expect:
  - {pod: writer, node: [n1]}
