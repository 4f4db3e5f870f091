# Each top-level key but "parts" becomes the file KEY.jsonschema. A test holds their fields to the parsers'.
parts:
  draft: &draft {$schema: "http://json-schema.org/draft-07/schema#"}
  closed: &closed {type: object, additionalProperties: false}
  expression: &expression {type: [string, number, boolean]}
  text: &text {type: [string, number, boolean]}
  texts: &texts {type: [string, number, boolean, array], items: *text}
  switch: &switch {enum: [true, false, "true", "false", "yes", "no", "y", "n", "on", "off"]}
  settings: &settings
    weight: {type: integer, minimum: 0, maximum: 1000000, default: 1, description: Multiplies the normalised score. 0 turns scoring off.}
    normalize:
      enum: [none, max, max_reversed, spread, range, range_reversed]
      description: How raw scores are scaled to 0 to 100 over the feasible nodes.
    order: {type: integer, default: 1000, description: "Filters run by order, then by name."}
    mode: {enum: [enforce, audit, disabled], description: A policy in audit mode only reports what it would have changed.}
    percent: {type: integer, minimum: 0, maximum: 100, description: "Enforces it for this share of workloads, and audits the rest."}
    namespace_selector: {type: object, description: "Limits it to these namespaces: labels, or matchLabels and matchExpressions."}
    filter: {<<: *switch, description: "false turns deny and node_names off, and keeps score."}
    preempt: {<<: *switch, description: true lets this policy's refusals lead to an eviction.}
    stock: {<<: *switch, description: true tells that autoscalers apply this filter too.}
    transient: {<<: *switch, description: "true tells that its refusals soon end, so no node is bought or kept for them."}
    move: {<<: *switch, description: true has running pods moved off the nodes that deny refuses.}
    profiles: {type: array, items: {type: string}, description: The scheduler names that the policy serves. The default is all.}
    params: {type: [object, "null"], description: Values for the input's params.}
  settingsByPolicy: &settingsByPolicy
    type: [object, "null"]
    description: Settings, by the name of the policy.
    additionalProperties: {<<: *closed, type: [object, "null"], properties: *settings}
  reasons: &reasons
    type: [array, "null"]
    items:
      <<: *closed
      properties:
        when: {<<: *expression, description: A CEL condition. Without one the reason always holds.}
        message: {<<: *text, description: "The reason, such as: node(s) were spot nodes"}
        messageExpression: {type: string, description: CEL that gives a reason or a list of reasons.}
      oneOf: [{required: [message]}, {required: [messageExpression]}]
  every: &every {type: string, description: "The time between two reads, such as 30s."}

cel:
  <<: *draft
  title: CEL policies, by name (*.cel.yaml)
  type: [object, "null"]
  additionalProperties:
    <<: *closed
    properties:
      <<: *settings
      description: {<<: *text, description: What the policy is for.}
      allowed:
        type: object
        description: The values that each param may have.
        additionalProperties: {type: array, minItems: 1}
      variables:
        type: [array, "null"]
        description: Named expressions, read as variables.NAME. Each can use those before it.
        items:
          <<: *closed
          required: [name, expression]
          properties: {name: {type: string}, expression: *expression}
      applies: {<<: *expression, description: "A CEL condition on the pod. If it is false, the policy is skipped."}
      node_names: {type: string, description: CEL that lists the only nodes that can pass.}
      counts:
        type: [string, object, "null"]
        additionalProperties: {type: string}
        description: Questions about other pods, as one CEL map or as CEL by name.
      queue_rank: {<<: *expression, description: CEL for a number. Higher ranks go first among pods of one priority.}
      gang: {type: string, description: "CEL for the pod's gang: a map with name and min."}
      deny: {<<: *reasons, description: Any reason refuses the node.}
      score: {<<: *expression, description: CEL for a number. The node with the highest weighted sum wins.}
      device_score: {<<: *expression, description: CEL for a number that orders the devices of the chosen node.}
      deny_eviction: {<<: *reasons, description: Any reason spares the victim.}
      allow_eviction: {<<: *expression, description: A CEL condition that makes a pod of equal priority a possible victim.}
      eviction_cost: {<<: *expression, description: CEL for a number. Cheaper victims go first.}
      run_time: {<<: *expression, description: CEL for the most seconds that the pod will run.}
      move: {anyOf: [*switch, *reasons], description: "Any reason moves a running pod. With true, deny's reasons do."}
      vacate: {<<: *reasons, description: Any reason empties the node.}
      allow_move: {<<: *expression, description: A CEL condition that lets the victim be moved to make room.}
      deny_move: {<<: *reasons, description: Any reason keeps a running pod in place.}

settings:
  <<: [*draft, *closed]
  title: Settings of policies (settings.yaml)
  type: [object, "null"]
  properties:
    settings: *settingsByPolicy

feed:
  <<: *draft
  title: Feeds, by the key of data that each fills (*.feed.yaml)
  type: [object, "null"]
  additionalProperties:
    <<: *closed
    oneOf: [{required: [objects]}, {required: [prometheus]}]
    properties:
      default: {type: object, description: "The entries that rules see if the feed fails before it has ever been read."}
      objects:
        <<: *closed
        description: The objects of one kind, by NAME or NAMESPACE/NAME.
        required: [apiVersion, kind]
        properties:
          apiVersion: {type: string, description: "GROUP/VERSION, or v1."}
          kind: {type: string, not: {const: Secret}, description: Any kind but Secret.}
          namespace: {<<: *text, description: The only namespace to read. The default is all.}
          selector: {type: string, description: "A label selector, such as team=ml."}
          every: *every
      prometheus:
        <<: *closed
        description: The results of a query to --prometheus-url, each with its value and time.
        required: [query, key]
        properties:
          query: {<<: *text, description: An instant query in PromQL.}
          key: {type: string, description: "The label that names each result, such as node."}
          every: *every

table-cases:
  <<: *draft
  title: Table cases, under POLICY_test (*_test.cel.yaml)
  type: object
  propertyNames: {pattern: .+_test$}
  additionalProperties:
    type: array
    minItems: 1
    items:
      <<: *closed
      required: [name, expect]
      properties:
        name: *text
        input:
          <<: *closed
          type: [object, "null"]
          description: Any part of the input. Nothing is computed from it.
          properties: INPUT_FIELDS
        params: {type: [object, "null"], description: "Replaces the policy's defaults, name by name."}
        data: {type: [object, "null"], description: "Replaces the data files, key by key."}
        expect:
          <<: *closed
          description: The full results of rules. null is undefined.
          minProperties: 1
          properties:
            error: {type: string, description: A part of the message with which some rule must fail.}
            applies: &condition {type: [boolean, "null"]}
            node_names: &strings {type: [array, "null"], items: {type: string}}
            counts: {type: [object, "null"]}
            queue_rank: &number {type: [number, "null"]}
            gang: {type: [object, "null"]}
            deny: *strings
            score: {<<: *number, description: The raw score.}
            device_score: *number
            deny_eviction: *strings
            allow_eviction: *condition
            eviction_cost: *number
            run_time: *number
            move: *strings
            vacate: *strings
            allow_move: *condition
            deny_move: *strings

cluster-cases:
  <<: *draft
  title: Whole-cluster cases, under NAME_cluster_test (*_test.cluster.yaml)
  type: object
  propertyNames: {pattern: _cluster_test$}
  additionalProperties:
    type: array
    minItems: 1
    items:
      <<: *closed
      required: [name, expect]
      anyOf: [{required: [objects]}, {required: [files]}]
      properties:
        name: *text
        objects: {type: array, items: {type: object}, description: Manifests. Workloads are expanded into pods.}
        files: {<<: *texts, description: "Files or folders of manifests, relative to this file."}
        now: {type: string, description: "The time that policies see, such as 2030-01-31T22:00:00Z."}
        moves: {type: boolean, description: true also makes the moves that the policies ask for.}
        settings: *settingsByPolicy
        data: {type: object, description: Laid over the policies' own data.}
        expect:
          type: array
          minItems: 1
          items:
            <<: *closed
            oneOf: [{required: [pod]}, {required: [pods]}]
            properties:
              pod: {<<: *text, description: NAME or NAMESPACE/NAME.}
              pods: {type: [string, object], description: "A label selector, such as app=web."}
              node: {<<: *texts, description: "Each pod is on this node, or on one of these."}
              pending: {<<: *texts, description: "Each pod is pending, and its message has all these texts."}
              perNode:
                type: object
                additionalProperties: {type: integer}
                description: How many pods each node has, and how many are pending or evicted.
              evicts: {<<: *texts, description: Exactly these pods are evicted for them.}
