# One object of each kind, with nearly every field set, in exact wire spelling.
apiVersion: fission.io/v1
kind: Environment
metadata:
  name: python
  namespace: shop
  uid: 5d1c
  resourceVersion: "12"
  generation: 2
  creationTimestamp: "2026-01-02T03:04:05Z"
  labels: {Team: a, team: ""}
  annotations: {fission-uid: x}
spec:
  version: 3
  runtime: {image: fission/python-env, language: python, container: {env: [{name: A, value: ""}]}}
  builder: {image: fission/python-builder, command: build, podspec: {nodeSelector: {disk: ssd}}}
  poolsize: 2
  resources: {limits: {cpu: 0.5, memory: 128Mi}}
  terminationGracePeriod: 0
  keeparchive: true
  allowedFunctionsPerContainer: infinite
  allowAccessToExternalNetwork: true
  imagepullsecret: registry
status:
  observedGeneration: 2
  conditions:
    - {type: Ready, status: "True", reason: Up, message: ok, observedGeneration: 2, lastTransitionTime: "2026-01-02T03:04:05Z"}
---
apiVersion: fission.io/v1
kind: Package
metadata: {name: orders}
spec:
  environment: {name: python, namespace: default}
  source: {type: git, url: "git@example.test:shop/orders.git", ref: release/1.2, subpath: /src}
  deployment:
    type: url
    url: fissile://archives/abababababababababababababababababababababababababababababababab
    checksum: {type: sha256, sum: abababababababababababababababababababababababababababababababab}
  buildcmd: ./build.sh
status: {buildstatus: succeeded, buildlog: done, contentHash: h, commit: c0ffee, lastUpdateTimestamp: "2026-01-02T03:04:05Z"}
---
apiVersion: fission.io/v1
kind: Package
metadata: {name: image}
spec:
  environment: {name: python}
  source: {type: literal, literal: aGk=}
  deployment: {type: oci, oci: {image: example.test/a, subPath: app, imagePullSecrets: [{name: registry}]}}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: take_order}
spec:
  environment: {name: python}
  package: {packageref: {name: orders, resourceversion: "7"}, functionName: orders.main}
  secrets: [{name: db, mountPath: creds/db}]
  configmaps: [{name: limits}]
  env:
    - {name: MODE, value: fast}
    - {name: TOKEN, valueFrom: {secretKeyRef: {name: api, key: token, optional: true}}}
    - {name: SIZE, valueFrom: {configMapKeyRef: {name: sizes, key: size}}}
  envFrom: [{prefix: PG, secretRef: {name: pg}}, {configMapRef: {name: flags}}]
  resources: {requests: {cpu: 100m}}
  InvokeStrategy:
    StrategyType: execution
    ExecutionStrategy:
      ExecutorType: poolmgr
      MinScale: 1
      MaxScale: 4
      TargetCPUPercent: 80
      SpecializationTimeout: 200
      hpaMetrics: [{type: Resource}]
      hpaBehavior: {scaleUp: {stabilizationWindowSeconds: 0}}
  functionTimeout: 5
  idletimeout: 0
  concurrency: 3
  requestsPerPod: 2
  onceOnly: true
  retainPods: 1
  podspec: {volumes: [{name: scratch, emptyDir: {}}]}
  streaming: {protocol: sse, idleTimeoutSeconds: 5, maxDurationSeconds: 50}
  invocation:
    retry: {maxAttempts: 10, backoffBase: 2s, backoffCap: 1m, jitter: false}
    maxAge: 7d
    onSuccess: {function: {type: name, name: next, alias: live}}
    onFailure: {topic: {messageQueueType: statestore, topic: orders.failed}}
  versioning: {mode: manual, retain: 2}
  provisionedConcurrency: {target: 1, windows: [{name: day, start: "0 8 * * *", duration: 9h, target: 4}]}
  state: {keyspace: carts, defaultTTL: 1h, maxValueBytes: 10, maxKeys: 5, backend: b, sticky: {source: header, name: X-Cart}}
  tool: {description: Takes an order, inputSchema: {type: object}, toolName: order, alias: live}
  publishes: [orders.*, audit]
status: {revision: r1, instances: 2, provisionedReady: 1, provisionedTarget: 1, provisionedSpecTarget: 1}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: webhook}
spec:
  functionref: {type: function-weights, functionweights: {old: 100, new: 0}}
  prefix: /hooks/{source}
  keepPrefix: true
  methods: [POST, PATCH]
  method: PUT
  host: app.example.test
  invocationMode: async
  deduplicate: {field: data.object.id, window: 2d}
  delay: 10s
  corsConfig:
    allowOrigins: ["https://app.example.test:8443"]
    allowMethods: [POST]
    allowHeaders: ["*"]
    exposeHeaders: [Location]
    allowCredentials: true
    maxAge: 0s
  createingress: true
  ingressconfig: {host: "*", path: /hooks, tls: cert, annotations: {a: b}}
  routeConfig:
    provider: gateway
    hostnames: ["*.example.test"]
    path: /hooks
    annotations: {a: b}
    gateway: {parentRefs: [{name: edge, namespace: elsewhere, sectionName: https, port: 443}]}
---
apiVersion: fission.io/v1
kind: TimeTrigger
metadata: {name: nightly}
spec:
  functionref: {type: name, name: report, version: report-v2}
  cron: 30 2 * * *
  timezone: Europe/Berlin
  method: GET
  subpath: /all
  catchUp: all
  overlap: skip
  maxRetries: 0
  respTopic: reports
  errorTopic: reports.failed
  maxAge: 1h
  backoffBase: 100ms
  backoffCap: 2s
  paused: true
---
apiVersion: fission.io/v1
kind: MessageQueueTrigger
metadata: {name: orders}
spec:
  functionref: {type: name, name: take_order}
  topic: orders
  messageQueueType: kafka
  mqtkind: keda
  contentType: text/plain
  pollingInterval: 30
  cooldownPeriod: 300
  minReplicaCount: 0
  maxReplicaCount: 100
  metadata: {bootstrapServers: "kafka.example.test:9092"}
  secret: kafka
  podspec: {tolerations: [{key: a}], containers: [{name: c, resources: {limits: {cpu: 1}}}]}
  start: earliest
  ordered: true
  maxConcurrency: 4
  rate: 2.5
  batchSize: 1000
  batchWindow: 50ms
  filter: data.total > 5
status: {startSequences: {orders: 41}, replays: 2}
---
apiVersion: fission.io/v1
kind: KubernetesWatchTrigger
metadata: {name: pods}
spec: {functionref: {name: notify}, namespace: default, type: Pod, labelselector: {app: shop}, maxRetries: 2}
---
apiVersion: fission.io/v1
kind: CanaryConfig
metadata: {name: rollout}
spec: {trigger: webhook, newfunction: new, oldfunction: old, weightincrement: 30, duration: 1m, failurethreshold: 0, failureType: status-code}
status: {status: failed}
---
apiVersion: fission.io/v1
kind: FunctionVersion
metadata: {name: report-v2}
spec:
  functionName: report
  functionUID: 77aa
  functionGeneration: 3
  sequence: 2
  snapshot: {environment: {name: python}, package: {packageref: {name: orders}}}
  packageDigest: sha256:abababababababababababababababababababababababababababababababab
  publishedAt: "2026-01-02T03:04:05Z"
  envObservedGeneration: 1
  envRuntimeImage: fission/python-env
---
apiVersion: fission.io/v1
kind: FunctionAlias
metadata: {name: live}
spec: {functionName: report, version: report-v2, weight: 0, secondaryVersion: report-v1}
status:
  resolvedVersion: report-v2
  history: [{version: report-v1, packageDigest: d, switchedAt: "2026-01-02T03:04:05Z"}]
---
apiVersion: fission.io/v1
kind: Workflow
metadata: {name: fulfil}
spec:
  startAt: route
  timeout: 7d
  defaultRetry: {maxAttempts: 3, backoffBase: 1s, backoffCap: 1m, jitter: false}
  historyRetention: {maxCount: 100, maxAge: 24h}
  states:
    route:
      type: Choice
      choices:
        - {variable: $.coupon, stringEquals: "", next: each}
        - {and: [{variable: $.cents, numericLessThan: "1.5k"}], next: approve}
      default: each
    approve: {type: Wait, signal: approved, timeout: 3d, resultPath: $.approval, next: each}
    each:
      type: Map
      itemsPath: $.items
      maxConcurrency: 4
      branches:
        - startAt: pack
          states:
            pack: {type: Task, function: {type: name, name: pack_item}, inputPath: $.sku, end: true}
      catch: [{errorType: Fission.All, next: failed, resultPath: $.error}]
      end: true
    failed: {type: Fail}
---
apiVersion: fission.io/v1
kind: Workflow
metadata: {name: in-code}
spec: {function: {type: name, name: report}}
---
apiVersion: fission.io/v1
kind: WorkflowRun
metadata: {name: order-7}
spec: {workflowRef: fulfil, workflowGeneration: 2, input: {coupon: "", items: [{sku: 1}]}}
---
apiVersion: v1
kind: Secret
metadata: {name: db}
type: Opaque
immutable: true
data: {password: aHVudGVyMg==, EMPTY: ""}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: limits}
data: {.env: "a=1\n"}
binaryData: {logo.png: /wA=}
---
apiVersion: fission.io/v1
kind: TopicSchema
metadata: {name: orders}
spec:
  topic: orders.placed
  schema: {type: object, required: [id], properties: {id: {type: string}}}
