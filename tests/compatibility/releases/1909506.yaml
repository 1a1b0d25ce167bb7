# What commit 1909506 offers. Written by `python -m tests.compatibility.record 1909506`.
# Never edit it: mend the code instead. surface.py says how it is read.
api:
  DELETE /proxy/storage/v1/archive: [answers 200, query id, query namespace]
  DELETE /v2/archives/{id}: [answers 200, path id, query namespace, requires id]
  DELETE /v2/canaryconfigs/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/configmaps/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/environments/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/functionaliases/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/functions/{name}: [answers 200, path name, query dryRun, query force, query namespace,
    requires name]
  DELETE /v2/functionversions/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/packages/{name}: [answers 200, path name, query dryRun, query force, query namespace,
    requires name]
  DELETE /v2/secrets/{name}: [answers 200, path name, query dryRun, query force, query namespace,
    requires name]
  DELETE /v2/tokens/{name}: [answers 200, path name, query namespace, requires name]
  DELETE /v2/topics/{name}: [answers 200, path name, query namespace, requires name]
  DELETE /v2/triggers/http/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/triggers/messagequeue/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/triggers/time/{name}: [answers 200, path name, query dryRun, query force,
    query namespace, requires name]
  DELETE /v2/watches/{name}: [answers 200, path name, query dryRun, query force, query namespace,
    requires name]
  GET /: [200 application/json, answers 200, query namespace]
  GET /healthz: [200 text/plain, answers 200, public, query namespace]
  GET /metrics: [200 text/plain, answers 200, query namespace]
  GET /openapi.json: [200 application/json, answers 200, query namespace]
  GET /proxy/storage/v1/archive: [200 application/octet-stream, answers 200, query id,
    query namespace]
  GET /v2/activity: [200 application/json, answers 200, query kind, query namespace]
  GET /v2/activity 200 []: [backlog, dead_letters, failures, in_flight, kind, lag, name, namespace,
    unsent, waiting]
  GET /v2/activity ?kind: [= async, = broker, = timer, = topic, = watch]
  GET /v2/archives: [200 application/json, answers 200, query namespace]
  GET /v2/archives 200 []: [id, modified, size, url]
  GET /v2/archives/{id}: [200 application/octet-stream, answers 200, path id, query namespace,
    requires id]
  GET /v2/canaryconfigs: [200 application/json, answers 200, query namespace]
  GET /v2/canaryconfigs 200 []: [is a CanaryConfig]
  GET /v2/canaryconfigs/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/canaryconfigs/{name} 200: [is a CanaryConfig]
  GET /v2/configmaps: [200 application/json, answers 200, query namespace]
  GET /v2/configmaps 200 []: [is a ConfigMap]
  GET /v2/configmaps/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/configmaps/{name} 200: [is a ConfigMap]
  GET /v2/deadletters: [200 application/json, answers 200, query function, query id, query kind,
    query limit, query namespace, query trigger]
  GET /v2/deadletters 200 []: [alias, answer, attempts, cause, died, event_id, function, headers,
    id, key, kind, message, namespace, reason, redrives, request, sequence, size, status, topic,
    trigger, version]
  GET /v2/deadletters ?kind: [= async, = broker, = timer, = topic, = watch]
  GET /v2/deadletters/{id}: [200 application/json, answers 200, path id, query function, query id,
    query kind, query namespace, query trigger, requires id]
  GET /v2/deadletters/{id} 200: [alias, answer, attempts, cause, data, data_base64, died, event_id,
    function, headers, id, key, kind, message, namespace, reason, redrives, request, sequence,
    size, status, topic, trigger, version]
  GET /v2/deadletters/{id} ?kind: [= async, = broker, = timer, = topic, = watch]
  GET /v2/environments: [200 application/json, answers 200, query namespace]
  GET /v2/environments 200 []: [is a Environment]
  GET /v2/environments/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/environments/{name} 200: [is a Environment]
  GET /v2/environments/{name}/pods: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/environments/{name}/pods 200 []: [address, created, environment, executorType, function,
    id, namespace, pod, revision, state, version]
  GET /v2/events: [200 application/x-ndjson, answers 200, query all, query namespace, query type]
  GET /v2/functionaliases: [200 application/json, answers 200, query namespace]
  GET /v2/functionaliases 200 []: [is a FunctionAlias]
  GET /v2/functionaliases/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/functionaliases/{name} 200: [is a FunctionAlias]
  GET /v2/functions: [200 application/json, answers 200, query namespace]
  GET /v2/functions 200 []: [is a Function]
  GET /v2/functions/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/functions/{name} 200: [is a Function]
  GET /v2/functions/{name}/logs: [200 application/x-ndjson, answers 200, path name, query dbtype,
    query follow, query grep, query instance, query last, query level, query namespace,
    query request_id, query since, query trace_id, query version, requires name]
  GET /v2/functions/{name}/logs ?dbtype: [= bus, = influxdb]
  GET /v2/functions/{name}/logs ?level: ['= ', = debug, = error, = info, = warning]
  GET /v2/functions/{name}/pods: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/functions/{name}/pods 200 []: [address, created, environment, executorType, function, id,
    namespace, pod, revision, state, version]
  GET /v2/functions/{name}/series: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/functions/{name}/series 200: [points, step]
  GET /v2/functions/{name}/series 200 .points []: [error_rate, p50, p99, rate, time]
  GET /v2/functions/{name}/versions: [200 application/json, answers 200, path name,
    query namespace, requires name]
  GET /v2/functions/{name}/versions 200 []: [aliases, description, digest, name, published,
    sequence]
  GET /v2/functionversions: [200 application/json, answers 200, query namespace]
  GET /v2/functionversions 200 []: [is a FunctionVersion]
  GET /v2/functionversions/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/functionversions/{name} 200: [is a FunctionVersion]
  GET /v2/functionversions/{name}/code: [200 application/octet-stream, answers 200, path name,
    query namespace, requires name]
  GET /v2/invocations: [200 application/json, answers 200, query failed, query function,
    query limit, query namespace, query since, query trigger]
  GET /v2/invocations 200 []: [attempt, cause, cold_start, duration, event_id, function, id,
    instance, kind, message, method, namespace, parent_span_id, path, published, queued, reason,
    redrives, request_id, revision, sampled, sequence, span_id, status, time, topic, trace_id,
    trigger, verdict, version, waited]
  GET /v2/invocations/live: [200 application/x-ndjson, answers 200, query failed, query function,
    query namespace, query trigger]
  GET /v2/logs: [200 application/x-ndjson, answers 200, query dbtype, query follow, query grep,
    query instance, query last, query level, query namespace, query request_id, query since,
    query trace_id, query version]
  GET /v2/logs ?dbtype: [= bus, = influxdb]
  GET /v2/logs ?level: ['= ', = debug, = error, = info, = warning]
  GET /v2/packages: [200 application/json, answers 200, query namespace]
  GET /v2/packages 200 []: [is a Package]
  GET /v2/packages/{name}: [200 application/json, answers 200, path name, query namespace,
    query raw, requires name]
  GET /v2/packages/{name} 200: [is a Package]
  GET /v2/packages/{name}/deployment: [200 application/octet-stream, answers 200, path name,
    query namespace, requires name]
  GET /v2/packages/{name}/files: [200 application/json, answers 200, path name, query namespace,
    query path, requires name]
  GET /v2/packages/{name}/files 200: [functions, paths, text, version]
  GET /v2/packages/{name}/log: [200 text/plain, answers 200, path name, query follow,
    query namespace, requires name]
  GET /v2/packages/{name}/source: [200 application/octet-stream, answers 200, path name,
    query namespace, requires name]
  GET /v2/results/{id}: [200 application/json, answers 200, path id, query namespace, query wait,
    requires id]
  GET /v2/results/{id} 200: [attempts, data, data_base64, finished, headers, id, reason, state,
    status]
  GET /v2/router: [200 application/json, answers 200, query namespace]
  GET /v2/router 200: [ticket, url]
  GET /v2/schedule: [200 application/json, answers 200, query count, query cron, query name,
    query namespace, query timezone]
  GET /v2/schedule 200: [now, times]
  GET /v2/secrets: [200 application/json, answers 200, query namespace]
  GET /v2/secrets 200 []: [apiVersion, data, immutable, kind, metadata, stringData, type]
  GET /v2/secrets 200 [] .metadata: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  GET /v2/secrets/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/secrets/{name} 200: [apiVersion, data, immutable, kind, metadata, stringData, type]
  GET /v2/secrets/{name} 200 .metadata: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  GET /v2/stats: [200 application/json, answers 200, query namespace, query window]
  GET /v2/stats 200: [functions, time, triggers, window]
  GET /v2/stats 200 .functions []: [backlog, calls, dead_letters, error_rate, errors, in_flight,
    instances, name, namespace, p50, p99, rate]
  GET /v2/stats 200 .triggers []: [backlog, calls, dead_letters, error_rate, errors, function,
    in_flight, kind, name, namespace, oldest_age, p50, p99, rate, waiting]
  GET /v2/status: [200 application/json, answers 200, query namespace]
  GET /v2/status 200: [api, members, nats, problem, ready, router, router_internal, version]
  GET /v2/status 200 .members []: [name, role, urls, version]
  GET /v2/token: [200 application/json, answers 200, query namespace]
  GET /v2/token 200: [access, name, namespace, topics]
  GET /v2/tokens: [200 application/json, answers 200, query namespace]
  GET /v2/tokens 200 []: [access, created, expires, name, namespace, topics]
  GET /v2/topics: [200 application/json, answers 200, query namespace]
  GET /v2/topics 200 []: [bytes, closed, events, first_sequence, last_sequence, name, oldest,
    settings, triggers]
  GET /v2/topics 200 [] .settings: [duplicate_window, replicas, retention, size]
  GET /v2/topics 200 [] .triggers []: [function, name, namespace]
  GET /v2/topics/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/topics/{name} 200: [bytes, closed, events, first_sequence, last_sequence, name, oldest,
    settings, triggers]
  GET /v2/topics/{name} 200 .settings: [duplicate_window, replicas, retention, size]
  GET /v2/topics/{name} 200 .triggers []: [function, name, namespace]
  GET /v2/topics/{name}/events: [200 application/x-ndjson, answers 200, path name, query count,
    query follow, query from, query last, query namespace, query timeout, requires name]
  GET /v2/trace: [200 application/json, answers 200, query id, query namespace]
  GET /v2/trace 200: [id, invocations, truncated]
  GET /v2/trace 200 .invocations []: [attempts, cause, depth, detail, event_id, function, id, kind,
    namespace, published, sequence, state, topic, trigger]
  GET /v2/trace 200 .invocations [] .attempts []: [attempt, cause, cold_start, duration, event_id,
    function, id, instance, kind, logs, message, method, namespace, parent_span_id, path,
    published, queued, reason, redrives, request_id, revision, sampled, sequence, span_id, status,
    time, topic, trace_id, trigger, verdict, version, waited]
  GET /v2/trace 200 .invocations [] .attempts [] .logs []: [text, time]
  GET /v2/triggers/http: [200 application/json, answers 200, query namespace]
  GET /v2/triggers/http 200 []: [is a HTTPTrigger]
  GET /v2/triggers/http/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/triggers/http/{name} 200: [is a HTTPTrigger]
  GET /v2/triggers/messagequeue: [200 application/json, answers 200, query namespace]
  GET /v2/triggers/messagequeue 200 []: [is a MessageQueueTrigger]
  GET /v2/triggers/messagequeue/{name}: [200 application/json, answers 200, path name,
    query namespace, requires name]
  GET /v2/triggers/messagequeue/{name} 200: [is a MessageQueueTrigger]
  GET /v2/triggers/messagequeue/{name}/events: [200 application/x-ndjson, answers 200, path name,
    query count, query follow, query from, query namespace, query timeout, query topic,
    requires name]
  GET /v2/triggers/messagequeue/{name}/events ?from: [= now, = start]
  GET /v2/triggers/time: [200 application/json, answers 200, query namespace]
  GET /v2/triggers/time 200 []: [is a TimeTrigger]
  GET /v2/triggers/time/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/triggers/time/{name} 200: [is a TimeTrigger]
  GET /v2/watches: [200 application/json, answers 200, query namespace]
  GET /v2/watches 200 []: [is a KubernetesWatchTrigger]
  GET /v2/watches/{name}: [200 application/json, answers 200, path name, query namespace,
    requires name]
  GET /v2/watches/{name} 200: [is a KubernetesWatchTrigger]
  HEAD /v2/archives/{id}: [answers 200, path id, query namespace, requires id]
  PATCH /v2/canaryconfigs/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/canaryconfigs/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/configmaps/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/configmaps/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/environments/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/environments/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/functionaliases/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/functionaliases/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/functions/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/functions/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/functionversions/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/functionversions/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/packages/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/packages/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/packages/{name}/files: [200 application/json, answers 200, path name, query namespace,
    request application/json, requires name]
  PATCH /v2/packages/{name}/files 200: [version]
  PATCH /v2/packages/{name}/files request: [files, requires files, requires version, version]
  PATCH /v2/secrets/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/secrets/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/topics/{name}: [200 application/json, answers 200, path name, query namespace,
    request application/json, requires name]
  PATCH /v2/topics/{name} 200: [bytes, closed, events, first_sequence, last_sequence, name, oldest,
    settings, triggers]
  PATCH /v2/topics/{name} 200 .settings: [duplicate_window, replicas, retention, size]
  PATCH /v2/topics/{name} 200 .triggers []: [function, name, namespace]
  PATCH /v2/topics/{name} request: [duplicate_window, replicas, retention, size]
  PATCH /v2/triggers/http/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/triggers/http/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/triggers/messagequeue/{name}: [200 application/json, answers 200, path name,
    query dryRun, query filename, query namespace, request application/json, requires name]
  PATCH /v2/triggers/messagequeue/{name} 200: [annotations, creationTimestamp, generation, labels,
    name, namespace, resourceVersion, uid]
  PATCH /v2/triggers/time/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/triggers/time/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PATCH /v2/watches/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PATCH /v2/watches/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  POST /proxy/storage/v1/archive: [200 application/json, answers 200, query checksum,
    query namespace, request application/octet-stream]
  POST /proxy/storage/v1/archive 200: [id, modified, size, url]
  POST /v2/apply: [200 application/json, answers 200, query dryRun, query namespace,
    request application/json]
  POST /v2/apply 200: [delete, items]
  POST /v2/apply 200 .delete []: [kind, name, namespace, result]
  POST /v2/apply 200 .items []: [kind, name, namespace, result]
  POST /v2/apply request: [delete, items]
  POST /v2/apply request .delete []: [force, kind, name, namespace, requires kind, requires name]
  POST /v2/apply request .items []: [filename, mode, requires resource, resource]
  POST /v2/apply request .items [] .mode: [= apply, = create, = patch, = replace]
  POST /v2/archives: [201 application/json, answers 201, query checksum, query namespace,
    request application/octet-stream]
  POST /v2/archives 201: [id, modified, size, url]
  POST /v2/canaryconfigs: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/canaryconfigs 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/canaryconfigs request: [is a CanaryConfig]
  POST /v2/configmaps: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/configmaps 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/configmaps request: [is a ConfigMap]
  POST /v2/console/codes: [201 application/json, answers 201, query namespace]
  POST /v2/console/codes 201: [code, lifetime]
  POST /v2/deadletters/purge: [200 application/json, answers 200, query all, query function,
    query id, query kind, query namespace, query trigger]
  POST /v2/deadletters/purge 200: [count]
  POST /v2/deadletters/purge ?kind: [= async, = broker, = timer, = topic, = watch]
  POST /v2/deadletters/redrive: [200 application/json, answers 200, query all, query function,
    query id, query kind, query namespace, query trigger]
  POST /v2/deadletters/redrive 200: [count]
  POST /v2/deadletters/redrive ?kind: [= async, = broker, = timer, = topic, = watch]
  POST /v2/environments: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/environments 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/environments request: [is a Environment]
  POST /v2/functionaliases: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/functionaliases 201: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  POST /v2/functionaliases request: [is a FunctionAlias]
  POST /v2/functionaliases/{name}/rollback: [200 application/json, answers 200, path name,
    query namespace, request application/json, requires name]
  POST /v2/functionaliases/{name}/rollback 200: [new, old]
  POST /v2/functionaliases/{name}/rollback request: [detach, to]
  POST /v2/functions: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/functions 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/functions request: [is a Function]
  POST /v2/functions/{name}/call: [200 application/json, answers 200, path name, query namespace,
    request application/json, requires name]
  POST /v2/functions/{name}/call 200: [data, data_base64, headers, seconds, status, truncated]
  POST /v2/functions/{name}/call request: [data, headers, method, path]
  POST /v2/functions/{name}/call request .method: [= CONNECT, = DELETE, = GET, = HEAD, = OPTIONS,
    = PATCH, = POST, = PUT, = TRACE]
  POST /v2/functions/{name}/gc-versions: [200 application/json, answers 200, path name,
    query namespace, request application/json, requires name]
  POST /v2/functions/{name}/gc-versions 200: [deleted, retained, skipped]
  POST /v2/functions/{name}/gc-versions request: [keep]
  POST /v2/functions/{name}/publish: [200 application/json, answers 200, path name,
    query namespace, request application/json, requires name]
  POST /v2/functions/{name}/publish 200: [created, name]
  POST /v2/functions/{name}/publish request: [description]
  POST /v2/functionversions: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/functionversions 201: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  POST /v2/functionversions request: [is a FunctionVersion]
  POST /v2/packages: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/packages 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/packages request: [is a Package]
  POST /v2/packages/{name}/rebuild: [200 application/json, answers 200, path name, query force,
    query namespace, requires name]
  POST /v2/packages/{name}/rebuild 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  POST /v2/secrets: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/secrets 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/secrets request: [is a Secret]
  POST /v2/tokens: [201 application/json, answers 201, query namespace, request application/json]
  POST /v2/tokens 201: [access, created, expires, name, namespace, token, topics]
  POST /v2/tokens request: [access, lifetime, name, namespace, requires access, requires name,
    topics]
  POST /v2/tokens request .access: [= publish, = read, = write]
  POST /v2/topics: [201 application/json, answers 201, query namespace, request application/json]
  POST /v2/topics 201: [bytes, closed, events, first_sequence, last_sequence, name, oldest,
    settings, triggers]
  POST /v2/topics 201 .settings: [duplicate_window, replicas, retention, size]
  POST /v2/topics 201 .triggers []: [function, name, namespace]
  POST /v2/topics request: [duplicate_window, name, replicas, requires name, retention, size]
  POST /v2/topics/{name}/events: [201 application/json, answers 201, path name, query header,
    query id, query key, query namespace, request application/octet-stream, requires name]
  POST /v2/topics/{name}/events 201: [duplicate, sequence]
  POST /v2/topics/{name}/lines: [201 application/json, answers 201, path name, query header,
    query id, query key, query namespace, request text/plain, requires name]
  POST /v2/topics/{name}/lines 201: [duplicates, last_sequence, published]
  POST /v2/triggers/http: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/triggers/http 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/triggers/http request: [is a HTTPTrigger]
  POST /v2/triggers/messagequeue: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/triggers/messagequeue 201: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  POST /v2/triggers/messagequeue request: [is a MessageQueueTrigger]
  POST /v2/triggers/messagequeue/{name}/events: [201 application/json, answers 201, path name,
    query header, query id, query key, query lines, query namespace, query topic,
    request application/octet-stream, requires name]
  POST /v2/triggers/messagequeue/{name}/events 201: [published]
  POST /v2/triggers/messagequeue/{name}/replay: [200 application/json, answers 200, path name,
    query namespace, request application/json, requires name]
  POST /v2/triggers/messagequeue/{name}/replay 200: [start_sequences]
  POST /v2/triggers/messagequeue/{name}/replay request: [from_sequence, since]
  POST /v2/triggers/time: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/triggers/time 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/triggers/time request: [is a TimeTrigger]
  POST /v2/triggers/time/{name}/run: [answers 202, path name, query namespace, requires name]
  POST /v2/watches: [201 application/json, answers 201, query dryRun, query filename,
    query namespace, request application/json]
  POST /v2/watches 201: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  POST /v2/watches request: [is a KubernetesWatchTrigger]
  PUT /v2/canaryconfigs/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/canaryconfigs/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/canaryconfigs/{name} request: [is a CanaryConfig]
  PUT /v2/configmaps/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/configmaps/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/configmaps/{name} request: [is a ConfigMap]
  PUT /v2/environments/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/environments/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/environments/{name} request: [is a Environment]
  PUT /v2/functionaliases/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/functionaliases/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/functionaliases/{name} request: [is a FunctionAlias]
  PUT /v2/functions/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/functions/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/functions/{name} request: [is a Function]
  PUT /v2/functionversions/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/functionversions/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/functionversions/{name} request: [is a FunctionVersion]
  PUT /v2/packages/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/packages/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/packages/{name} request: [is a Package]
  PUT /v2/secrets/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/secrets/{name} 200: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  PUT /v2/secrets/{name} request: [is a Secret]
  PUT /v2/triggers/http/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/triggers/http/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/triggers/http/{name} request: [is a HTTPTrigger]
  PUT /v2/triggers/messagequeue/{name}: [200 application/json, answers 200, path name,
    query dryRun, query filename, query namespace, request application/json, requires name]
  PUT /v2/triggers/messagequeue/{name} 200: [annotations, creationTimestamp, generation, labels,
    name, namespace, resourceVersion, uid]
  PUT /v2/triggers/messagequeue/{name} request: [is a MessageQueueTrigger]
  PUT /v2/triggers/time/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/triggers/time/{name} 200: [annotations, creationTimestamp, generation, labels, name,
    namespace, resourceVersion, uid]
  PUT /v2/triggers/time/{name} request: [is a TimeTrigger]
  PUT /v2/watches/{name}: [200 application/json, answers 200, path name, query dryRun,
    query filename, query namespace, request application/json, requires name]
  PUT /v2/watches/{name} 200: [annotations, creationTimestamp, generation, labels, name, namespace,
    resourceVersion, uid]
  PUT /v2/watches/{name} request: [is a KubernetesWatchTrigger]
chart values:
  values: [apiNodePort, authentication, bridge, builder, builderNamespace, controller, env,
    executor, existingSecret, functionNamespace, global, images, influxdb, janitor, kubewatcher,
    logger, namespaces, nats, networkPolicy, nodeSelector, podSecurityContext, prometheus, router,
    routerNodePort, routerServiceType, s3, serviceType, timer, tolerations, topic]
  values .authentication: [authUriPath, authUsername, enabled, jwtExpiryTime, jwtIssuer,
    jwtSigningKey]
  values .bridge: [env, grace, maxInstances, notice, replicas, resources]
  values .bridge .resources: [requests]
  values .bridge .resources .requests: [cpu, memory]
  values .builder: [env, grace, maxInstances, notice, replicas, resources]
  values .builder .resources: [requests]
  values .builder .resources .requests: [cpu, memory]
  values .controller: [env, grace, maxInstances, notice, replicas, resources]
  values .controller .resources: [requests]
  values .controller .resources .requests: [cpu, memory]
  values .executor: [env, fetcherResources, grace, maxInstances, notice, replicas, resources]
  values .executor .fetcherResources: [requests]
  values .executor .fetcherResources .requests: [cpu, memory]
  values .executor .resources: [requests]
  values .executor .resources .requests: [cpu, memory]
  values .images: [builders, prefix, pullPolicy, pullSecrets, requires prefix, runtimes, tag]
  values .images .builders: [binary, go, node, python, python-fastapi, wasm]
  values .images .runtimes: [binary, go, node, python, python-fastapi, wasm]
  values .influxdb: [database, enabled, image, resources, retentionDays, secret, storage,
    storageClass, url]
  values .influxdb .resources: [requests]
  values .influxdb .resources .requests: [cpu, memory]
  values .janitor: [env, grace, maxInstances, notice, replicas, resources]
  values .janitor .resources: [requests]
  values .janitor .resources .requests: [cpu, memory]
  values .kubewatcher: [allNamespaces, env, grace, maxInstances, notice, replicas, resources,
    rules, secrets]
  values .kubewatcher .resources: [requests]
  values .kubewatcher .resources .requests: [cpu, memory]
  values .logger: [enableSecurityContext, enabled, nodeSelector, podLogsDir, rate, resources,
    tolerations]
  values .logger .nodeSelector: [kubernetes.io/os]
  values .logger .resources: [requests]
  values .logger .resources .requests: [cpu, memory]
  values .nats: [externalSecret, fsync, image, replicas, resources, storage, storageClass]
  values .nats .replicas: [= 1, = 3]
  values .nats .resources: [requests]
  values .nats .resources .requests: [cpu, memory]
  values .networkPolicy: [enabled]
  values .podSecurityContext: [fsGroup, runAsGroup, runAsNonRoot, runAsUser, seccompProfile]
  values .podSecurityContext .seccompProfile: [type]
  values .prometheus: [enabled, image, resources, retentionDays, rules, scrapeFrom, scrapeSeconds,
    serviceEndpoint, storage, storageClass]
  values .prometheus .resources: [requests]
  values .prometheus .resources .requests: [cpu, memory]
  values .router: [env, grace, maxInstances, notice, publicFunctionUrls, publicUrl, replicas,
    resources]
  values .router .resources: [requests]
  values .router .resources .requests: [cpu, memory]
  values .routerServiceType: [= ClusterIP, = LoadBalancer, = NodePort]
  values .s3: [bucket, endpoint, region, secret]
  values .serviceType: [= ClusterIP, = LoadBalancer, = NodePort]
  values .timer: [env, grace, maxInstances, notice, replicas, resources]
  values .timer .resources: [requests]
  values .timer .resources .requests: [cpu, memory]
  values .topic: [env, grace, maxInstances, notice, replicas, resources]
  values .topic .resources: [requests]
  values .topic .resources .requests: [cpu, memory]
commands:
  common flags: [--canaryNamespace, --canaryns, --envNamespace, --envns, --fnNamespace, --fns,
    --kube-context, --namespace, --pkgNamespace, --pkgns, --server, --triggerNamespace,
    --triggerns, --verbosity, -n, -v]
  fissile alias: [--help]
  fissile alias create: [--annotation=, --dry, --function=, --help, --labels=, --name=,
    --package-digest=, --secondary-version=, --spec, --specdir=, --timeout=, --version=, --wait,
    --weight=, ARGUMENT, common flags, repeats --annotation, requires --function, requires --name]
  fissile alias delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile alias get: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml, -o=,
    ARGUMENT, common flags, requires --name]
  fissile alias list: [--all-namespaces, --function=, --help, --output=, --output=json,
    --output=wide, --output=yaml, -A, -o=, alias ls, common flags]
  fissile alias update: [--annotation=, --clear-weight, --help, --labels=, --name=,
    --package-digest=, --secondary-version=, --timeout=, --version=, --wait, --weight=, ARGUMENT,
    common flags, repeats --annotation, requires --name]
  fissile alias wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags, requires --for,
    requires --name]
  fissile apply: [--dry-run, --file=, --filename=, --help, --wait, -f=, common flags,
    repeats --file, repeats --filename, repeats -f, requires --filename]
  fissile archive: [--help, alias ar]
  fissile archive delete: [--help, --id=, --ignorenotfound, ARGUMENT, common flags, requires --id]
  fissile archive download: [--help, --id=, --output=, -o=, ARGUMENT, common flags, requires --id]
  fissile archive get-url: [--help, --id=, ARGUMENT, common flags, requires --id]
  fissile archive list: [--help, --output=, --output=json, --output=wide, --output=yaml, -o=,
    alias ls, common flags]
  fissile archive upload: [--checksum=, --help, --name=, ARGUMENT, common flags, requires --name]
  fissile backup: [--data-dir=, --help, ARGUMENT, requires file]
  fissile canary: [--help, alias canary-config]
  fissile canary create: [--annotation=, --dry, --failure-threshold=, --help, --httptrigger=,
    --increment-interval=, --increment-step=, --internal=, --interval=, --labels=, --mqtrigger=,
    --name=, --newfn=, --newfunction=, --oldfn=, --oldfunction=, --spec, --specdir=, --step=,
    --threshold=, --timetrigger=, --watch=, ARGUMENT, common flags, repeats --annotation,
    requires --name, requires --newfunction, requires --oldfunction]
  fissile canary delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile canary get: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml,
    -o=, ARGUMENT, common flags, requires --name]
  fissile canary list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile canary update: [--annotation=, --failure-threshold=, --help, --increment-interval=,
    --increment-step=, --internal=, --interval=, --labels=, --name=, --newfn=, --newfunction=,
    --oldfn=, --oldfunction=, --step=, --threshold=, ARGUMENT, common flags, repeats --annotation,
    requires --name]
  fissile canary wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags,
    requires --for, requires --name]
  fissile check: [--help, --pre, common flags]
  fissile completion: [--help, ARGUMENT, requires shell]
  fissile configmap: [--help, alias cm]
  fissile configmap create: [--annotation=, --dry, --from-env-file=, --from-file=, --from-literal=,
    --help, --labels=, --name=, --spec, --specdir=, ARGUMENT, common flags, repeats --annotation,
    repeats --from-env-file, repeats --from-file, repeats --from-literal, requires --name]
  fissile configmap delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile configmap get: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml,
    -o=, ARGUMENT, common flags, requires --name]
  fissile configmap list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile configmap update: [--annotation=, --from-env-file=, --from-file=, --from-literal=,
    --help, --labels=, --name=, --remove=, ARGUMENT, common flags, repeats --annotation,
    repeats --from-env-file, repeats --from-file, repeats --from-literal, repeats --remove,
    requires --name]
  fissile console: [--help, --no-open, common flags]
  fissile dev: [--allowconflicts, --api-port=, --delete, --help, --nats-port=, --router-port=,
    --specdir=, --specignore=, common flags]
  fissile environment: [--help, alias env]
  fissile environment create: [--annotation=, --buildcmd=, --builder-env=, --builder=, --dry,
    --externalnetwork, --graceperiod=, --help, --image=, --imagepullsecret=, --keeparchive,
    --labels=, --maxcpu=, --maxmemory=, --mincpu=, --minmemory=, --name=, --period=, --poolsize=,
    --runtime-command=, --runtime-env=, --runtime=, --spec, --specdir=, --version=, ARGUMENT,
    common flags, repeats --annotation, repeats --builder-env, repeats --runtime-env,
    requires --name]
  fissile environment delete: [--force, --help, --ignorenotfound, --name=, -f, ARGUMENT,
    common flags, requires --name]
  fissile environment get: [--help, --name=, --output=, --output=json, --output=wide,
    --output=yaml, -o=, ARGUMENT, common flags, requires --name]
  fissile environment list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile environment pods: [--executortype=, --executortype=container, --executortype=newdeploy,
    --executortype=poolmgr, --help, --name=, --output=, --output=json, --output=wide,
    --output=yaml, -o=, ARGUMENT, alias po, alias pod, common flags, requires --name]
  fissile environment update: [--annotation=, --buildcmd=, --builder-env=, --builder=,
    --externalnetwork, --graceperiod=, --help, --image=, --imagepullsecret=, --keeparchive,
    --labels=, --maxcpu=, --maxmemory=, --mincpu=, --minmemory=, --name=, --period=, --poolsize=,
    --runtime-command=, --runtime-env=, --runtime=, ARGUMENT, common flags, repeats --annotation,
    repeats --builder-env, repeats --runtime-env, requires --name]
  fissile events: [--all, --count=, --help, --output=, --type=, -o=, common flags, repeats --type]
  fissile function: [--help, alias fn]
  fissile function create: [--annotation=, --async-max-age=, --async-on-failure-topic=,
    --async-on-failure=, --async-on-success-topic=, --async-on-success=,
    --async-retry-max-attempts=, --buildcmd=, --code=, --con=, --concurrency=, --configmap=,
    --deploy=, --deployarchive=, --deploychecksum=, --dry, --entry=, --entrypoint=,
    --env-from-configmap=, --env-from-secret=, --env-var=, --env=, --executortype=,
    --executortype=newdeploy, --executortype=poolmgr, --expose-as-mcp, --fntimeout=, --ft=,
    --git-ref=, --git-subpath=, --git=, --help, --idletimeout=, --insecure, --labels=, --maxcpu=,
    --maxmemory=, --maxscale=, --method=, --mincpu=, --minmemory=, --minscale=, --name=,
    --onceonly, --pkg=, --pkgname=, --prefix=, --provisioned-concurrency=, --provisioned-schedule=,
    --publishes=, --requestsperpod=, --retain-versions=, --retainpods=, --rpp=, --secret=,
    --source=, --sourcearchive=, --spec, --specdir=, --specializationtimeout=, --src=,
    --srcchecksum=, --st=, --state, --state-keyspace=, --state-max-keys=, --state-max-value-bytes=,
    --state-sticky-name=, --state-sticky-source=, --state-ttl=, --streaming,
    --streamingidletimeout=, --streamingmaxduration=, --streamingprotocol=,
    --streamingprotocol=auto, --streamingprotocol=chunked, --streamingprotocol=sse,
    --streamingprotocol=websocket, --targetcpu=, --tool-description=, --tool-input-schema=,
    --tool-name=, --url=, --versioning=, --versioning=auto, --versioning=manual, --versioning=off,
    --yolo, -e=, ARGUMENT, common flags, repeats --annotation, repeats --configmap,
    repeats --deploy, repeats --deployarchive, repeats --env-from-configmap,
    repeats --env-from-secret, repeats --env-var, repeats --method, repeats --provisioned-schedule,
    repeats --publishes, repeats --secret, repeats --source, repeats --sourcearchive,
    repeats --src, repeats -e, requires --name]
  fissile function delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile function describe: [--help, --name=, --output=, --output=json, --output=wide,
    --output=yaml, --version=, -o=, ARGUMENT, common flags, requires --name]
  fissile function dlq: [--help]
  fissile function dlq list: [--all, --all-namespaces, --function=, --help, --id=, --kind=,
    --kind=async, --kind=broker, --kind=timer, --kind=topic, --kind=watch, --limit=, --name=,
    --output=, --output=json, --output=wide, --output=yaml, --trigger=, -A, -o=, ARGUMENT,
    alias ls, common flags]
  fissile function dlq purge: [--all, --all-namespaces, --function=, --help, --id=, --kind=,
    --kind=async, --kind=broker, --kind=timer, --kind=topic, --kind=watch, --name=, --trigger=, -A,
    ARGUMENT, common flags]
  fissile function dlq redrive: [--all, --all-namespaces, --function=, --help, --id=, --kind=,
    --kind=async, --kind=broker, --kind=timer, --kind=topic, --kind=watch, --name=, --trigger=, -A,
    ARGUMENT, common flags]
  fissile function dlq show: [--help, --id=, --output=, --output=json, --output=raw, --output=yaml,
    -o=, ARGUMENT, common flags, requires --id]
  fissile function gc-versions: [--help, --keep=, --name=, ARGUMENT, common flags,
    requires --name]
  fissile function get: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml,
    --version=, -o=, ARGUMENT, common flags, requires --name]
  fissile function getmeta: [--help, --name=, --output=, --output=json, --output=wide,
    --output=yaml, -o=, ARGUMENT, common flags, requires --name]
  fissile function invocations: [--all-namespaces, --failed, --help, --limit=, --name=, --output=,
    --output=json, --output=wide, --output=yaml, --since=, --trigger=, -A, -o=, ARGUMENT,
    common flags]
  fissile function list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile function logs: [--alias=, --all-pods, --dbtype=, --dbtype=bus, --dbtype=influxdb,
    --detail, --follow, --grep=, --help, --level=, --level=debug, --level=error, --level=info,
    --level=warning, --name=, --output=, --pod-namespace=, --pod=, --recordcount=, --request-id=,
    --reverse, --since=, --trace-id=, --version=, -d, -f, -o=, -r, ARGUMENT, alias log,
    common flags, requires --name]
  fissile function pods: [--alias=, --help, --name=, --output=, --output=json, --output=wide,
    --output=yaml, --version=, -o=, ARGUMENT, alias po, alias pod, common flags, requires --name]
  fissile function publish: [--description=, --help, --name=, --output=, --output=json,
    --output=name, --output=wide, --output=yaml, --timeout=, --wait, -o=, ARGUMENT, common flags,
    requires --name]
  fissile function result: [--help, --id=, --output=, --output=json, --output=wide, --output=yaml,
    --timeout=, --wait, -o=, ARGUMENT, common flags, requires --id]
  fissile function rollback: [--alias=, --detach, --help, --name=, --timeout=, --to=, --wait,
    ARGUMENT, common flags, requires --alias, requires --name]
  fissile function run-container: [--annotation=, --args=, --command=, --configmap=, --dry,
    --env-from-configmap=, --env-from-secret=, --env-var=, --executortype=, --fntimeout=, --ft=,
    --graceperiod=, --help, --idletimeout=, --image=, --imagepullsecret=, --labels=, --maxcpu=,
    --maxmemory=, --maxscale=, --mincpu=, --minmemory=, --minscale=, --name=, --period=, --port=,
    --requestsperpod=, --rpp=, --secret=, --spec, --specdir=, --specializationtimeout=, --st=,
    --targetcpu=, -e=, ARGUMENT, alias runc, common flags, repeats --annotation,
    repeats --configmap, repeats --env-from-configmap, repeats --env-from-secret,
    repeats --env-var, repeats --secret, repeats -e, requires --image, requires --name]
  fissile function test: [--alias=, --async, --body=, --dbtype=, --delay=, --header=, --help,
    --method=, --name=, --query=, --subpath=, --timeout=, --version=, -H=, -b=, -q=, -t=, ARGUMENT,
    common flags, repeats --header, repeats --query, repeats -H, repeats -q, requires --name]
  fissile function update: [--annotation=, --async-max-age=, --async-on-failure-topic=,
    --async-on-failure=, --async-on-success-topic=, --async-on-success=,
    --async-retry-max-attempts=, --buildcmd=, --code=, --con=, --concurrency=, --configmap=,
    --deploy=, --deployarchive=, --deploychecksum=, --entry=, --entrypoint=, --env-from-configmap=,
    --env-from-secret=, --env-var=, --env=, --executortype=, --executortype=newdeploy,
    --executortype=poolmgr, --expose-as-mcp, --fntimeout=, --force, --ft=, --git-ref=,
    --git-subpath=, --git=, --help, --idletimeout=, --insecure, --labels=, --maxcpu=, --maxmemory=,
    --maxscale=, --mincpu=, --minmemory=, --minscale=, --name=, --onceonly, --pkg=, --pkgname=,
    --provisioned-concurrency=, --provisioned-schedule=, --publishes=, --requestsperpod=,
    --retain-versions=, --retainpods=, --rpp=, --secret=, --source=, --sourcearchive=,
    --specializationtimeout=, --src=, --srcchecksum=, --st=, --state, --state-keyspace=,
    --state-max-keys=, --state-max-value-bytes=, --state-sticky-name=, --state-sticky-source=,
    --state-ttl=, --streaming, --streamingidletimeout=, --streamingmaxduration=,
    --streamingprotocol=, --streamingprotocol=auto, --streamingprotocol=chunked,
    --streamingprotocol=sse, --streamingprotocol=websocket, --targetcpu=, --tool-description=,
    --tool-input-schema=, --tool-name=, --versioning=, --versioning=auto, --versioning=manual,
    --versioning=off, --yolo, -e=, -f, ARGUMENT, common flags, repeats --annotation,
    repeats --configmap, repeats --deploy, repeats --deployarchive, repeats --env-from-configmap,
    repeats --env-from-secret, repeats --env-var, repeats --provisioned-schedule,
    repeats --publishes, repeats --secret, repeats --source, repeats --sourcearchive,
    repeats --src, repeats -e, requires --name]
  fissile function update-container: [--annotation=, --args=, --command=, --configmap=,
    --env-from-configmap=, --env-from-secret=, --env-var=, --executortype=, --fntimeout=, --ft=,
    --graceperiod=, --help, --idletimeout=, --image=, --imagepullsecret=, --labels=, --maxcpu=,
    --maxmemory=, --maxscale=, --mincpu=, --minmemory=, --minscale=, --name=, --period=, --port=,
    --requestsperpod=, --rpp=, --secret=, --specializationtimeout=, --st=, --targetcpu=, -e=,
    ARGUMENT, alias updatec, common flags, repeats --annotation, repeats --configmap,
    repeats --env-from-configmap, repeats --env-from-secret, repeats --env-var, repeats --secret,
    repeats -e, requires --name]
  fissile function versions: [--help, --name=, --output=, --output=json, --output=name,
    --output=wide, --output=yaml, -o=, ARGUMENT, common flags, requires --name]
  fissile function wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags,
    requires --for, requires --name]
  fissile httptrigger: [--help, alias ht, alias route]
  fissile httptrigger create: [--annotation=, --cors-credentials, --cors-expose=, --cors-header=,
    --cors-max-age=, --cors-method=, --cors-origin=, --createingress, --dedup-field=,
    --dedup-header=, --dedup-window=, --delay=, --dry, --function-alias=, --function-version=,
    --function=, --gateway=, --help, --host=, --ingressannotation=, --ingressrule=, --ingresstls=,
    --invocation-mode=, --invocation-mode=async, --invocation-mode=sync, --keepprefix, --labels=,
    --method=, --name=, --prefix=, --route-annotation=, --route-host=, --route-path=,
    --route-provider=, --route-provider=gateway, --route-provider=ingress, --route-tls=,
    --skip-login, --spec, --specdir=, --url=, --weight=, ARGUMENT, common flags,
    repeats --annotation, repeats --cors-expose, repeats --cors-header, repeats --cors-method,
    repeats --cors-origin, repeats --function, repeats --gateway, repeats --ingressannotation,
    repeats --method, repeats --route-annotation, repeats --route-host, repeats --weight,
    requires --function]
  fissile httptrigger delete: [--function=, --help, --ignorenotfound, --name=, ARGUMENT,
    common flags]
  fissile httptrigger get: [--help, --name=, --output=, --output=json, --output=wide,
    --output=yaml, -o=, ARGUMENT, common flags, requires --name]
  fissile httptrigger list: [--all-namespaces, --function=, --help, --output=, --output=json,
    --output=wide, --output=yaml, -A, -o=, alias ls, common flags]
  fissile httptrigger update: [--annotation=, --cors-credentials, --cors-expose=, --cors-header=,
    --cors-max-age=, --cors-method=, --cors-origin=, --createingress, --dedup-field=,
    --dedup-header=, --dedup-window=, --delay=, --function-alias=, --function-version=,
    --function=, --gateway=, --help, --host=, --ingressannotation=, --ingressrule=, --ingresstls=,
    --invocation-mode=, --invocation-mode=async, --invocation-mode=sync, --keepprefix, --labels=,
    --method=, --name=, --prefix=, --route-annotation=, --route-host=, --route-path=,
    --route-provider=, --route-provider=gateway, --route-provider=ingress, --route-tls=,
    --skip-login, --url=, --weight=, ARGUMENT, common flags, repeats --annotation,
    repeats --cors-expose, repeats --cors-header, repeats --cors-method, repeats --cors-origin,
    repeats --function, repeats --gateway, repeats --ingressannotation, repeats --method,
    repeats --route-annotation, repeats --route-host, repeats --weight, requires --name]
  fissile httptrigger wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags,
    requires --for, requires --name]
  fissile init: [--folder=, --help, --lang=, --language=, --language=node, --language=python,
    --name=, ARGUMENT, common flags]
  fissile mqtrigger: [--help, alias mqt]
  fissile mqtrigger create: [--annotation=, --backoff-base=, --backoff-cap=, --batch-size=,
    --batch-window=, --contenttype=, --cooldownperiod=, --dry, --errortopic=, --filter=,
    --function-alias=, --function-version=, --function=, --help, --labels=, --max-age=,
    --max-concurrency=, --maxreplicacount=, --maxretries=, --metadata=, --minreplicacount=,
    --mqtkind=, --mqtype=, --name=, --ordered, --pollinginterval=, --rate=, --resptopic=,
    --secret=, --spec, --specdir=, --start=, --start=earliest, --start=now, --topic=, -c=,
    ARGUMENT, common flags, repeats --annotation, repeats --metadata, requires --function,
    requires --topic]
  fissile mqtrigger delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile mqtrigger get: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml,
    -o=, ARGUMENT, common flags, requires --name]
  fissile mqtrigger list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile mqtrigger pause: [--help, --name=, ARGUMENT, common flags, requires --name]
  fissile mqtrigger replay: [--from-sequence=, --help, --name=, --since=, ARGUMENT, common flags,
    requires --name]
  fissile mqtrigger resume: [--help, --name=, ARGUMENT, common flags, requires --name]
  fissile mqtrigger update: [--annotation=, --backoff-base=, --backoff-cap=, --batch-size=,
    --batch-window=, --contenttype=, --cooldownperiod=, --errortopic=, --filter=,
    --function-alias=, --function-version=, --function=, --help, --labels=, --max-age=,
    --max-concurrency=, --maxreplicacount=, --maxretries=, --metadata=, --minreplicacount=,
    --mqtkind=, --mqtype=, --name=, --ordered, --pollinginterval=, --rate=, --resptopic=,
    --secret=, --start=, --start=earliest, --start=now, --topic=, -c=, ARGUMENT, common flags,
    repeats --annotation, repeats --metadata, requires --name]
  fissile mqtrigger wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags,
    requires --for, requires --name]
  fissile package: [--help, alias pkg]
  fissile package create: [--annotation=, --buildcmd=, --code=, --deploy=, --deployarchive=,
    --deploychecksum=, --dry, --env=, --git-ref=, --git-subpath=, --git=, --help, --insecure,
    --labels=, --name=, --source=, --sourcearchive=, --spec, --specdir=, --src=, --srcchecksum=,
    --wait, ARGUMENT, common flags, repeats --annotation, repeats --deploy,
    repeats --deployarchive, repeats --source, repeats --sourcearchive, repeats --src,
    requires --env]
  fissile package delete: [--force, --help, --ignorenotfound, --name=, --orphan, -f, ARGUMENT,
    common flags]
  fissile package getdeploy: [--help, --name=, --output=, -o=, ARGUMENT, common flags,
    requires --name]
  fissile package getsrc: [--help, --name=, --output=, -o=, ARGUMENT, common flags,
    requires --name]
  fissile package info: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml,
    -o=, ARGUMENT, alias get, common flags, requires --name]
  fissile package list: [--all-namespaces, --help, --orphan, --output=, --output=json,
    --output=wide, --output=yaml, --status=, --status=failed, --status=none, --status=pending,
    --status=running, --status=succeeded, -A, -o=, alias ls, common flags]
  fissile package logs: [--follow, --help, --name=, -f, ARGUMENT, alias log, common flags,
    requires --name]
  fissile package rebuild: [--force, --help, --name=, --wait, -f, ARGUMENT, common flags,
    requires --name]
  fissile package update: [--annotation=, --buildcmd=, --code=, --deploy=, --deployarchive=,
    --deploychecksum=, --env=, --force, --git-ref=, --git-subpath=, --git=, --help, --insecure,
    --labels=, --name=, --source=, --sourcearchive=, --src=, --srcchecksum=, --wait, -f, ARGUMENT,
    common flags, repeats --annotation, repeats --deploy, repeats --deployarchive,
    repeats --source, repeats --sourcearchive, repeats --src, requires --name]
  fissile package wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags,
    requires --for, requires --name]
  fissile restore: [--data-dir=, --help, ARGUMENT, requires file]
  fissile run: [--help, ARGUMENT, repeats ARGUMENT, requires components]
  fissile secret: [--help]
  fissile secret create: [--annotation=, --dry, --from-env-file=, --from-file=, --from-literal=,
    --help, --labels=, --name=, --spec, --specdir=, ARGUMENT, common flags, repeats --annotation,
    repeats --from-env-file, repeats --from-file, repeats --from-literal, requires --name]
  fissile secret delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile secret get: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml,
    -o=, ARGUMENT, common flags, requires --name]
  fissile secret list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile secret update: [--annotation=, --from-env-file=, --from-file=, --from-literal=, --help,
    --labels=, --name=, --remove=, ARGUMENT, common flags, repeats --annotation,
    repeats --from-env-file, repeats --from-file, repeats --from-literal, repeats --remove,
    requires --name]
  fissile spec: [--help, alias specs]
  fissile spec apply: [--allowconflicts, --commitlabel, --delete, --dry-run, --force,
    --force-namespace, --help, --specdir=, --specignore=, --validation=, --validation=false,
    --validation=true, --wait, --watch, common flags]
  fissile spec destroy: [--dry-run, --force, --force-namespace, --help, --specdir=, --specignore=,
    common flags]
  fissile spec init: [--deployid=, --help, --id=, --name=, --specdir=, common flags]
  fissile spec list: [--all-namespaces, --deployid=, --help, --id=, --output=, --output=json,
    --output=wide, --output=yaml, --specdir=, --specignore=, -A, -o=, alias ls, common flags]
  fissile spec validate: [--allowconflicts, --help, --specdir=, --specignore=, common flags]
  fissile status: [--data-dir=, --help, --kube-context=, --output=, --server=, -o=, -o=json,
    -o=yaml]
  fissile timetrigger: [--help, alias timer, alias tt]
  fissile timetrigger create: [--annotation=, --backoff-base=, --backoff-cap=, --catch-up=,
    --catch-up=all, --catch-up=latest, --catch-up=none, --cron=, --dry, --errortopic=,
    --function-alias=, --function-version=, --function=, --help, --labels=, --max-age=,
    --maxretries=, --method=, --name=, --overlap=, --overlap=allow, --overlap=queue,
    --overlap=skip, --resptopic=, --spec, --specdir=, --subpath=, --timezone=, ARGUMENT,
    common flags, repeats --annotation, requires --cron, requires --function]
  fissile timetrigger delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile timetrigger get: [--help, --name=, --output=, --output=json, --output=wide,
    --output=yaml, -o=, ARGUMENT, common flags, requires --name]
  fissile timetrigger list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile timetrigger pause: [--help, --name=, ARGUMENT, common flags, requires --name]
  fissile timetrigger resume: [--help, --name=, ARGUMENT, common flags, requires --name]
  fissile timetrigger run: [--help, --name=, ARGUMENT, common flags, requires --name]
  fissile timetrigger showschedule: [--cron=, --help, --name=, --output=, --output=json,
    --output=wide, --output=yaml, --round=, --timezone=, -o=, ARGUMENT, alias show, common flags]
  fissile timetrigger update: [--annotation=, --backoff-base=, --backoff-cap=, --catch-up=,
    --catch-up=all, --catch-up=latest, --catch-up=none, --cron=, --errortopic=, --function-alias=,
    --function-version=, --function=, --help, --labels=, --max-age=, --maxretries=, --method=,
    --name=, --overlap=, --overlap=allow, --overlap=queue, --overlap=skip, --resptopic=,
    --subpath=, --timezone=, ARGUMENT, common flags, repeats --annotation, requires --name]
  fissile timetrigger wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags,
    requires --for, requires --name]
  fissile token: [--help]
  fissile token create: [--access=, --access=publish, --access=read, --access=write, --authuri=,
    --expires=, --help, --name=, --password=, --topic=, --username=, ARGUMENT, common flags,
    repeats --topic]
  fissile token list: [--help, --output=, --output=json, --output=wide, --output=yaml, -o=,
    alias ls, common flags]
  fissile token revoke: [--help, --name=, ARGUMENT, alias delete, common flags, requires --name]
  fissile top: [--count=, --help, --interval=, --output=, --window=, -o=, common flags]
  fissile topic: [--help]
  fissile topic create: [--dedup-window=, --duplicate-window=, --help, --max-size=, --name=,
    --replicas=, --retention=, --size=, --topic=, ARGUMENT, common flags, requires --topic]
  fissile topic delete: [--help, --ignorenotfound, --name=, --topic=, ARGUMENT, common flags,
    requires --topic]
  fissile topic info: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml,
    --topic=, -o=, ARGUMENT, alias get, common flags, requires --topic]
  fissile topic list: [--help, --output=, --output=json, --output=wide, --output=yaml, -o=,
    alias ls, common flags]
  fissile topic peek: [--help, --limit=, --mqtype=, --name=, --output=, --output=json,
    --output=wide, --output=yaml, --topic=, -o=, ARGUMENT, common flags, requires --topic]
  fissile topic publish: [--content-type=, --data=, --file=, --header=, --help, --id=, --key=,
    --lines=, --mqtype=, --name=, --output=, --output=json, --output=wide, --output=yaml, --topic=,
    --trigger=, -H=, -o=, ARGUMENT, common flags, repeats --header, repeats -H, requires --topic]
  fissile topic read: [--count=, --follow, --from-sequence=, --from-start, --help, --name=,
    --output=, --output=json, --output=raw, --output=wide, --output=yaml, --timeout=, --topic=,
    --trigger=, -f, -o=, ARGUMENT, common flags, requires --topic]
  fissile topic update: [--dedup-window=, --duplicate-window=, --help, --max-size=, --name=,
    --replicas=, --retention=, --size=, --topic=, ARGUMENT, common flags, requires --topic]
  fissile trace: [--help, --id=, --output=, --output=json, --output=yaml, -o=, ARGUMENT,
    common flags, requires --id]
  fissile up: [$FISSILE_API_HOST, $FISSILE_API_PORT, $FISSILE_AUTH, $FISSILE_AUTH_USERNAME,
    $FISSILE_FSYNC, $FISSILE_INTERNAL_PORT, $FISSILE_JWT_EXPIRY_TIME, $FISSILE_KUBECONFIG,
    $FISSILE_KUBE_CONTEXT, $FISSILE_MAX_INSTANCES, $FISSILE_NATS_HOST, $FISSILE_NATS_PORT,
    $FISSILE_NATS_SERVER, $FISSILE_NATS_URL, $FISSILE_PUBLIC_FUNCTION_URLS, $FISSILE_PUBLIC_HOST,
    $FISSILE_REPLICAS, $FISSILE_ROUTER_GRACE, $FISSILE_ROUTER_HOST, $FISSILE_ROUTER_PORT,
    $FISSILE_ROUTER_WORKERS, $FISSILE_TLS_CERT, $FISSILE_TLS_KEY, $FISSILE_WATCH_CLUSTER,
    $FISSILE_WATCH_SECRETS, --api-host=, --api-port=, --auth, --auth-username=, --data-dir=,
    --fsync, --help, --internal-port=, --jwt-expiry-time=, --kube-context=, --kubeconfig=,
    --max-instances=, --nats-host=, --nats-port=, --nats-server=, --nats-url=,
    --public-function-urls, --public-host=, --replicas=, --router-grace=, --router-host=,
    --router-port=, --router-workers=, --tls-cert=, --tls-key=, --watch-cluster, --watch-secrets]
  fissile version: [--client-only, --help, --output=, --output=json, --output=wide, --output=yaml,
    -o=, common flags]
  fissile watch: [--help, alias w]
  fissile watch create: [--all-namespaces, --annotation=, --backoff-base=, --backoff-cap=,
    --changed=, --dry, --errortopic=, --events=, --field-selector=, --filter=, --function-alias=,
    --function-version=, --function=, --help, --labels=, --max-age=, --maxretries=, --name=, --ns=,
    --resptopic=, --selector=, --spec, --specdir=, --start=, --start=earliest, --start=now,
    --type=, -A, -l=, ARGUMENT, common flags, repeats --annotation, requires --function]
  fissile watch delete: [--help, --ignorenotfound, --name=, ARGUMENT, common flags,
    requires --name]
  fissile watch get: [--help, --name=, --output=, --output=json, --output=wide, --output=yaml, -o=,
    ARGUMENT, common flags, requires --name]
  fissile watch list: [--all-namespaces, --help, --output=, --output=json, --output=wide,
    --output=yaml, -A, -o=, alias ls, common flags]
  fissile watch pause: [--help, --name=, ARGUMENT, common flags, requires --name]
  fissile watch resume: [--help, --name=, ARGUMENT, common flags, requires --name]
  fissile watch update: [--all-namespaces, --annotation=, --backoff-base=, --backoff-cap=,
    --changed=, --errortopic=, --events=, --field-selector=, --filter=, --function-alias=,
    --function-version=, --function=, --help, --labels=, --max-age=, --maxretries=, --name=,
    --resptopic=, --selector=, --start=, --start=earliest, --start=now, --type=, -A, -l=, ARGUMENT,
    common flags, repeats --annotation, requires --name]
  fissile watch wait: [--for=, --help, --name=, --timeout=, ARGUMENT, common flags, requires --for,
    requires --name]
custom resources:
  fission.io/v1 CanaryConfig: [canaryconfigs]
  fission.io/v1 Environment: [environments]
  fission.io/v1 Function: [fn, functions]
  fission.io/v1 FunctionAlias: [fnalias, functionaliases]
  fission.io/v1 FunctionVersion: [fnver, functionversions]
  fission.io/v1 HTTPTrigger: [httptriggers]
  fission.io/v1 KubernetesWatchTrigger: [kuberneteswatchtriggers]
  fission.io/v1 MessageQueueTrigger: [messagequeuetriggers]
  fission.io/v1 Package: [packages, pkg]
  fission.io/v1 TimeTrigger: [timetriggers]
events:
  fissile.events.brokers.errand: [bridge, events, follow, from_start, id, namespace, received,
    requires bridge, requires topic, requires trigger, resumed, schema_version, time, topic,
    trigger]
  fissile.events.brokers.errand .events []: [body, headers, id, key]
  fissile.events.brokers.lags: [id, namespace, schema_version, time]
  fissile.events.build.finished: [commit, digest, id, inputs, log, namespace, package,
    requires inputs, requires package, requires success, requires uid, schema_version, success,
    time, uid]
  fissile.events.build.requested: [id, namespace, package, requires package, schema_version, time]
  fissile.events.build.started: [id, inputs, namespace, package, requires inputs, requires package,
    requires uid, schema_version, time, uid]
  fissile.events.calls.report: [id, namespace, schema_version, time]
  fissile.events.delivery.dead: [function, id, invocation, namespace, reason, requires function,
    requires invocation, requires reason, requires trigger, schema_version, time, trigger]
  fissile.events.instance.abandoned: [id, instance, namespace, reason, requires instance,
    requires reason, schema_version, time]
  fissile.events.instance.draining: [id, instances, namespace, requires instances, schema_version,
    time]
  fissile.events.instance.gone: [function, id, instance, namespace, reason, requires function,
    requires instance, requires reason, requires revision, revision, schema_version, time]
  fissile.events.instance.ready: [function, id, instance, namespace, requires function,
    requires instance, requires revision, revision, schema_version, time]
  fissile.events.instance.refused: [detail, function, id, message, namespace, requires function,
    requires message, requires retry_after, requires revision, retry_after, revision,
    schema_version, time, version]
  fissile.events.instance.requested: [function, id, namespace, requires function,
    requires revision, requires router, requires wanted, revision, router, schema_version, time,
    version, wanted]
  fissile.events.instance.tapped: [id, instances, namespace, requires instances, requires router,
    router, schema_version, time]
  fissile.events.lanes.queried: [id, namespace, schema_version, time]
  fissile.events.plans.changed: [id, namespace, requires version, schema_version, time, version]
  fissile.events.resource.changed: [id, name, namespace, plural, requires name, requires plural,
    schema_version, time]
  fissile.events.status.reported: [condition, id, message, name, namespace, plural, reason,
    requires condition, requires name, requires plural, requires reason, requires status,
    requires uid, schema_version, status, time, uid]
  fissile.events.status.reported .status: [= False, = True, = Unknown]
  fissile.events.timer.fired: [id, namespace, requires scheduled, requires timer, scheduled,
    schema_version, time, timer]
  fissile.events.timer.requested: [id, name, namespace, requires name, schema_version, time]
  fissile.events.topics.changed: [id, namespace, requires topic, schema_version, time, topic]
  fissile.events.watch.observed: [id, namespace, object, requires object, requires trigger,
    requires type, schema_version, time, trigger, type]
manifests:
  CanaryConfig: [apiVersion, kind, metadata, requires metadata, requires spec, spec, status]
  CanaryConfig .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  CanaryConfig .spec: [duration, failureType, failurethreshold, newfunction, oldfunction,
    requires newfunction, requires oldfunction, requires trigger, trigger, triggerKind,
    weightincrement]
  CanaryConfig .spec .triggerKind: [= HTTPTrigger, = KubernetesWatchTrigger, = MessageQueueTrigger,
    = TimeTrigger]
  CanaryConfig .status: [calls, conditions, failures, message, observedGeneration, status,
    steppedAt, verdict, weight]
  CanaryConfig .status .conditions []: [lastTransitionTime, message, observedGeneration, reason,
    requires status, requires type, status, type]
  CanaryConfig .status .conditions [] .status: [= False, = True, = Unknown]
  CanaryConfig .status .status: [= aborted, = failed, = pending, = succeeded]
  CanaryConfig .status .verdict: ['= ', = failed, = succeeded]
  ConfigMap: [apiVersion, binaryData, data, immutable, kind, metadata, requires metadata]
  ConfigMap .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  Environment: [apiVersion, kind, metadata, requires metadata, requires spec, spec, status]
  Environment .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  Environment .spec: [allowAccessToExternalNetwork, allowedFunctionsPerContainer, builder,
    imagepullsecret, keeparchive, poolsize, requires runtime, resources, runtime,
    terminationGracePeriod, version]
  Environment .spec .allowedFunctionsPerContainer: [= infinite, = single]
  Environment .spec .builder: [command, container, image, podspec]
  Environment .spec .runtime: [command, container, image, language, podspec]
  Environment .spec .runtime .language: [= binary, = go, = node, = python, = python-fastapi,
    = wasm]
  Environment .status: [conditions, observedGeneration]
  Environment .status .conditions []: [lastTransitionTime, message, observedGeneration, reason,
    requires status, requires type, status, type]
  Environment .status .conditions [] .status: [= False, = True, = Unknown]
  Function: [apiVersion, kind, metadata, requires metadata, requires spec, spec, status]
  Function .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  Function .spec: [InvokeStrategy, concurrency, configmaps, env, envFrom, environment,
    functionTimeout, idletimeout, invocation, onceOnly, package, podspec, provisionedConcurrency,
    publishes, requestsPerPod, resources, retainPods, secrets, state, streaming, tool, versioning]
  Function .spec .InvokeStrategy: [ExecutionStrategy, StrategyType]
  Function .spec .InvokeStrategy .ExecutionStrategy: [ExecutorType, MaxScale, MinScale,
    SpecializationTimeout, TargetCPUPercent, hpaBehavior, hpaMetrics]
  Function .spec .InvokeStrategy .ExecutionStrategy .ExecutorType: [= container, = newdeploy,
    = poolmgr]
  Function .spec .configmaps []: [mountPath, name, namespace, requires name]
  Function .spec .env []: [name, requires name, value, valueFrom]
  Function .spec .env [] .valueFrom: [configMapKeyRef, secretKeyRef]
  Function .spec .env [] .valueFrom .configMapKeyRef: [key, name, optional, requires key,
    requires name]
  Function .spec .env [] .valueFrom .secretKeyRef: [key, name, optional, requires key,
    requires name]
  Function .spec .envFrom []: [configMapRef, prefix, secretRef]
  Function .spec .envFrom [] .configMapRef: [name, optional, requires name]
  Function .spec .envFrom [] .secretRef: [name, optional, requires name]
  Function .spec .environment: [name, namespace]
  Function .spec .invocation: [maxAge, onFailure, onSuccess, retry]
  Function .spec .invocation .onFailure: [function, topic]
  Function .spec .invocation .onFailure .function: [alias, functionweights, name, type, version]
  Function .spec .invocation .onFailure .function .type: [= function-weights, = name]
  Function .spec .invocation .onFailure .topic: [messageQueueType, requires topic, topic]
  Function .spec .invocation .onSuccess: [function, topic]
  Function .spec .invocation .onSuccess .function: [alias, functionweights, name, type, version]
  Function .spec .invocation .onSuccess .function .type: [= function-weights, = name]
  Function .spec .invocation .onSuccess .topic: [messageQueueType, requires topic, topic]
  Function .spec .invocation .retry: [backoffBase, backoffCap, jitter, maxAttempts]
  Function .spec .package: [functionName, packageref, source]
  Function .spec .package .packageref: [name, namespace, resourceversion]
  Function .spec .package .source: [checksum, literal, oci, ref, subpath, type, url]
  Function .spec .package .source .checksum: [requires sum, sum, type]
  Function .spec .package .source .oci: [digest, image, imagePullSecrets, requires image, subPath]
  Function .spec .package .source .type: ['= ', = git, = literal, = oci, = url]
  Function .spec .provisionedConcurrency: [requires target, target, windows]
  Function .spec .provisionedConcurrency .windows []: [duration, name, requires duration,
    requires name, requires start, requires target, start, target]
  Function .spec .secrets []: [mountPath, name, namespace, requires name]
  Function .spec .state: [backend, defaultTTL, keyspace, maxKeys, maxValueBytes, sticky]
  Function .spec .state .sticky: [name, requires name, requires source, source]
  Function .spec .state .sticky .source: [= header, = queryparam]
  Function .spec .streaming: [idleTimeoutSeconds, maxDurationSeconds, protocol]
  Function .spec .streaming .protocol: [= auto, = chunked, = sse, = websocket]
  Function .spec .tool: [alias, description, inputSchema, requires description, toolName]
  Function .spec .versioning: [mode, retain]
  Function .spec .versioning .mode: [= auto, = manual]
  Function .status: [conditions, instances, observedGeneration, provisionedReady,
    provisionedSpecTarget, provisionedTarget, revision]
  Function .status .conditions []: [lastTransitionTime, message, observedGeneration, reason,
    requires status, requires type, status, type]
  Function .status .conditions [] .status: [= False, = True, = Unknown]
  FunctionAlias: [apiVersion, kind, metadata, requires metadata, requires spec, spec, status]
  FunctionAlias .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  FunctionAlias .spec: [functionName, packageDigest, requires functionName, secondaryVersion,
    version, weight]
  FunctionAlias .status: [conditions, history, observedGeneration, resolvedVersion]
  FunctionAlias .status .conditions []: [lastTransitionTime, message, observedGeneration, reason,
    requires status, requires type, status, type]
  FunctionAlias .status .conditions [] .status: [= False, = True, = Unknown]
  FunctionAlias .status .history []: [packageDigest, requires switchedAt, requires version,
    switchedAt, version]
  FunctionVersion: [apiVersion, kind, metadata, requires metadata, requires spec, spec]
  FunctionVersion .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  FunctionVersion .spec: [envObservedGeneration, envRuntimeImage, functionGeneration, functionName,
    functionUID, packageDigest, publishedAt, requires functionGeneration, requires functionName,
    requires functionUID, requires packageDigest, requires publishedAt, requires sequence,
    requires snapshot, sequence, snapshot]
  FunctionVersion .spec .snapshot: [InvokeStrategy, concurrency, configmaps, env, envFrom,
    environment, functionTimeout, idletimeout, invocation, onceOnly, package, podspec,
    provisionedConcurrency, publishes, requestsPerPod, resources, retainPods, secrets, state,
    streaming, tool, versioning]
  FunctionVersion .spec .snapshot .InvokeStrategy: [ExecutionStrategy, StrategyType]
  FunctionVersion .spec .snapshot .InvokeStrategy .ExecutionStrategy: [ExecutorType, MaxScale,
    MinScale, SpecializationTimeout, TargetCPUPercent, hpaBehavior, hpaMetrics]
  FunctionVersion .spec .snapshot .InvokeStrategy .ExecutionStrategy .ExecutorType: [= container,
    = newdeploy, = poolmgr]
  FunctionVersion .spec .snapshot .configmaps []: [mountPath, name, namespace, requires name]
  FunctionVersion .spec .snapshot .env []: [name, requires name, value, valueFrom]
  FunctionVersion .spec .snapshot .env [] .valueFrom: [configMapKeyRef, secretKeyRef]
  FunctionVersion .spec .snapshot .env [] .valueFrom .configMapKeyRef: [key, name, optional,
    requires key, requires name]
  FunctionVersion .spec .snapshot .env [] .valueFrom .secretKeyRef: [key, name, optional,
    requires key, requires name]
  FunctionVersion .spec .snapshot .envFrom []: [configMapRef, prefix, secretRef]
  FunctionVersion .spec .snapshot .envFrom [] .configMapRef: [name, optional, requires name]
  FunctionVersion .spec .snapshot .envFrom [] .secretRef: [name, optional, requires name]
  FunctionVersion .spec .snapshot .environment: [name, namespace]
  FunctionVersion .spec .snapshot .invocation: [maxAge, onFailure, onSuccess, retry]
  FunctionVersion .spec .snapshot .invocation .onFailure: [function, topic]
  FunctionVersion .spec .snapshot .invocation .onFailure .function: [alias, functionweights, name,
    type, version]
  FunctionVersion .spec .snapshot .invocation .onFailure .function .type: [= function-weights,
    = name]
  FunctionVersion .spec .snapshot .invocation .onFailure .topic: [messageQueueType, requires topic,
    topic]
  FunctionVersion .spec .snapshot .invocation .onSuccess: [function, topic]
  FunctionVersion .spec .snapshot .invocation .onSuccess .function: [alias, functionweights, name,
    type, version]
  FunctionVersion .spec .snapshot .invocation .onSuccess .function .type: [= function-weights,
    = name]
  FunctionVersion .spec .snapshot .invocation .onSuccess .topic: [messageQueueType, requires topic,
    topic]
  FunctionVersion .spec .snapshot .invocation .retry: [backoffBase, backoffCap, jitter,
    maxAttempts]
  FunctionVersion .spec .snapshot .package: [functionName, packageref, source]
  FunctionVersion .spec .snapshot .package .packageref: [name, namespace, resourceversion]
  FunctionVersion .spec .snapshot .package .source: [checksum, literal, oci, ref, subpath, type,
    url]
  FunctionVersion .spec .snapshot .package .source .checksum: [requires sum, sum, type]
  FunctionVersion .spec .snapshot .package .source .oci: [digest, image, imagePullSecrets,
    requires image, subPath]
  FunctionVersion .spec .snapshot .package .source .type: ['= ', = git, = literal, = oci, = url]
  FunctionVersion .spec .snapshot .provisionedConcurrency: [requires target, target, windows]
  FunctionVersion .spec .snapshot .provisionedConcurrency .windows []: [duration, name,
    requires duration, requires name, requires start, requires target, start, target]
  FunctionVersion .spec .snapshot .secrets []: [mountPath, name, namespace, requires name]
  FunctionVersion .spec .snapshot .state: [backend, defaultTTL, keyspace, maxKeys, maxValueBytes,
    sticky]
  FunctionVersion .spec .snapshot .state .sticky: [name, requires name, requires source, source]
  FunctionVersion .spec .snapshot .state .sticky .source: [= header, = queryparam]
  FunctionVersion .spec .snapshot .streaming: [idleTimeoutSeconds, maxDurationSeconds, protocol]
  FunctionVersion .spec .snapshot .streaming .protocol: [= auto, = chunked, = sse, = websocket]
  FunctionVersion .spec .snapshot .tool: [alias, description, inputSchema, requires description,
    toolName]
  FunctionVersion .spec .snapshot .versioning: [mode, retain]
  FunctionVersion .spec .snapshot .versioning .mode: [= auto, = manual]
  HTTPTrigger: [apiVersion, kind, metadata, requires metadata, requires spec, spec, status]
  HTTPTrigger .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  HTTPTrigger .spec: [corsConfig, createingress, deduplicate, delay, functionref, host,
    ingressconfig, invocationMode, keepPrefix, method, methods, prefix, relativeurl,
    requires functionref, routeConfig, skipLogin]
  HTTPTrigger .spec .corsConfig: [allowCredentials, allowHeaders, allowMethods, allowOrigins,
    exposeHeaders, maxAge]
  HTTPTrigger .spec .deduplicate: [field, header, window]
  HTTPTrigger .spec .functionref: [alias, functionweights, name, type, version]
  HTTPTrigger .spec .functionref .type: [= function-weights, = name]
  HTTPTrigger .spec .ingressconfig: [annotations, host, path, tls]
  HTTPTrigger .spec .invocationMode: ['= ', = async]
  HTTPTrigger .spec .method: [= CONNECT, = DELETE, = GET, = HEAD, = OPTIONS, = PATCH, = POST,
    = PUT, = TRACE]
  HTTPTrigger .spec .methods []: [= CONNECT, = DELETE, = GET, = HEAD, = OPTIONS, = PATCH, = POST,
    = PUT, = TRACE]
  HTTPTrigger .spec .routeConfig: [annotations, gateway, hostnames, path, provider,
    requires provider, tls]
  HTTPTrigger .spec .routeConfig .gateway: [parentRefs]
  HTTPTrigger .spec .routeConfig .gateway .parentRefs []: [name, namespace, port, requires name,
    sectionName]
  HTTPTrigger .spec .routeConfig .provider: [= gateway, = ingress]
  HTTPTrigger .status: [conditions, observedGeneration]
  HTTPTrigger .status .conditions []: [lastTransitionTime, message, observedGeneration, reason,
    requires status, requires type, status, type]
  HTTPTrigger .status .conditions [] .status: [= False, = True, = Unknown]
  KubernetesWatchTrigger: [apiVersion, kind, metadata, requires metadata, requires spec, spec,
    status]
  KubernetesWatchTrigger .metadata: [annotations, creationTimestamp, generation, labels, name,
    namespace, requires name, resourceVersion, uid]
  KubernetesWatchTrigger .spec: [allNamespaces, backoffBase, backoffCap, changed, errorTopic,
    events, fieldSelector, filter, functionref, labelselector, maxAge, maxRetries, namespace,
    paused, requires functionref, requires type, respTopic, selector, start, type]
  KubernetesWatchTrigger .spec .events []: [= ADDED, = DELETED, = MODIFIED]
  KubernetesWatchTrigger .spec .functionref: [alias, functionweights, name, type, version]
  KubernetesWatchTrigger .spec .functionref .type: [= function-weights, = name]
  KubernetesWatchTrigger .spec .start: [= earliest, = now]
  KubernetesWatchTrigger .status: [conditions, observedGeneration]
  KubernetesWatchTrigger .status .conditions []: [lastTransitionTime, message, observedGeneration,
    reason, requires status, requires type, status, type]
  KubernetesWatchTrigger .status .conditions [] .status: [= False, = True, = Unknown]
  MessageQueueTrigger: [apiVersion, kind, metadata, requires metadata, requires spec, spec,
    status]
  MessageQueueTrigger .metadata: [annotations, creationTimestamp, generation, labels, name,
    namespace, requires name, resourceVersion, uid]
  MessageQueueTrigger .spec: [backoffBase, backoffCap, batchSize, batchWindow, contentType,
    cooldownPeriod, errorTopic, filter, functionref, maxAge, maxConcurrency, maxReplicaCount,
    maxRetries, messageQueueType, metadata, minReplicaCount, mqtkind, ordered, paused, podspec,
    pollingInterval, rate, requires functionref, requires topic, respTopic, secret, start, topic]
  MessageQueueTrigger .spec .functionref: [alias, functionweights, name, type, version]
  MessageQueueTrigger .spec .functionref .type: [= function-weights, = name]
  MessageQueueTrigger .spec .start: [= earliest, = now]
  MessageQueueTrigger .status: [conditions, observedGeneration, replays, startSequences]
  MessageQueueTrigger .status .conditions []: [lastTransitionTime, message, observedGeneration,
    reason, requires status, requires type, status, type]
  MessageQueueTrigger .status .conditions [] .status: [= False, = True, = Unknown]
  Package: [apiVersion, kind, metadata, requires metadata, requires spec, spec, status]
  Package .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  Package .spec: [buildcmd, deployment, environment, requires environment, source]
  Package .spec .deployment: [checksum, literal, oci, ref, subpath, type, url]
  Package .spec .deployment .checksum: [requires sum, sum, type]
  Package .spec .deployment .oci: [digest, image, imagePullSecrets, requires image, subPath]
  Package .spec .deployment .type: ['= ', = git, = literal, = oci, = url]
  Package .spec .environment: [name, namespace, requires name]
  Package .spec .source: [checksum, literal, oci, ref, subpath, type, url]
  Package .spec .source .checksum: [requires sum, sum, type]
  Package .spec .source .oci: [digest, image, imagePullSecrets, requires image, subPath]
  Package .spec .source .type: ['= ', = git, = literal, = oci, = url]
  Package .status: [archive, buildlog, buildstatus, commit, conditions, contentHash, filename,
    lastUpdateTimestamp, observedGeneration]
  Package .status .buildstatus: [= failed, = none, = pending, = running, = succeeded]
  Package .status .conditions []: [lastTransitionTime, message, observedGeneration, reason,
    requires status, requires type, status, type]
  Package .status .conditions [] .status: [= False, = True, = Unknown]
  Secret: [apiVersion, data, immutable, kind, metadata, requires metadata, stringData, type]
  Secret .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  TimeTrigger: [apiVersion, kind, metadata, requires metadata, requires spec, spec, status]
  TimeTrigger .metadata: [annotations, creationTimestamp, generation, labels, name, namespace,
    requires name, resourceVersion, uid]
  TimeTrigger .spec: [backoffBase, backoffCap, catchUp, cron, errorTopic, functionref, maxAge,
    maxRetries, method, overlap, paused, requires cron, requires functionref, respTopic, subpath,
    timezone]
  TimeTrigger .spec .catchUp: [= all, = latest, = none]
  TimeTrigger .spec .functionref: [alias, functionweights, name, type, version]
  TimeTrigger .spec .functionref .type: [= function-weights, = name]
  TimeTrigger .spec .method: [= CONNECT, = DELETE, = GET, = HEAD, = OPTIONS, = PATCH, = POST,
    = PUT, = TRACE]
  TimeTrigger .spec .overlap: [= allow, = queue, = skip]
  TimeTrigger .status: [conditions, observedGeneration]
  TimeTrigger .status .conditions []: [lastTransitionTime, message, observedGeneration, reason,
    requires status, requires type, status, type]
  TimeTrigger .status .conditions [] .status: [= False, = True, = Unknown]
metrics:
  fissile_function_in_flight: [gauge]
  fissile_function_instances: [gauge]
  fissile_lane_backlog: [gauge]
  fissile_lane_dead_letters: [gauge]
  fissile_lane_given_up_total: [counter]
  fissile_lane_in_flight: [gauge]
  fissile_lane_oldest_age_seconds: [gauge]
  fissile_lane_paused: [gauge]
  fissile_lane_retries_total: [counter]
  fissile_lane_stalled: [gauge]
  fissile_records_lost_total: [counter]
  fissile_routers: [gauge]
  fission_async_deliveries_total: [counter]
  fission_async_dlq_total: [counter]
  fission_async_oldest_age_seconds: [gauge]
  fission_async_queue_depth: [gauge]
  fission_async_retries_total: [counter]
  fission_function_calls_total: [counter]
  fission_function_cold_start_errors_total: [counter]
  fission_function_cold_starts_total: [counter]
  fission_function_errors_total: [counter]
  fission_function_overhead_seconds: [histogram]
  fission_invocation_failures_total: [counter]
  fission_mqt_inprocess: [gauge]
  fission_mqt_message_lag: [gauge]
  fission_mqt_messages_processed_total: [counter]
  fission_mqt_status: [gauge]
  fission_mqt_subscriptions: [gauge]
  fission_router_routes: [gauge]
  http_requests_duration_seconds: [histogram]
  http_requests_total: [counter]
packaging:
  entry point groups: [fissile.authorizers, fissile.backends, fissile.brokers, fissile.builders,
    fissile.strategies]
  entry points in fissile.brokers: [azure-servicebus, azure-storage-queue, kafka, nats-jetstream]
  entry points in pytest11: [fissile]
  extras: [azure, dev, fastapi, kafka, kubernetes, s3, wasm]
  pytest fixtures: [fissile, fissile_platform]
  scripts: [fissile]
python:
  fissile.api:Change: [kind, name, namespace, result]
  fissile.api:Change(): [kind at 1, kind=, name at 3, name=, namespace at 2, namespace=,
    requires kind, requires name, requires namespace, requires result, result at 4, result=, sync]
  fissile.api:Conflict: [is a Exception, is a FissileError, status]
  fissile.api:Event: [body, headers, id, json, key, of, sequence, text, time]
  fissile.api:Event(): [body at 1, body=, headers at 2, headers=, id at 6, id=, key at 5, key=,
    requires body, requires headers, requires id, requires key, requires sequence, requires time,
    sequence at 3, sequence=, sync, time at 4, time=]
  fissile.api:Event.json(): [sync]
  fissile.api:Event.of(): [found at 1, found=, requires found, sync]
  fissile.api:Fissile: [apply, apply_specs, invoke, publish, read, result, submit]
  fissile.api:Fissile(): [namespace=, server at 1, server=, sync, token at 2, token=]
  fissile.api:Fissile.apply(): ['*args', sync]
  fissile.api:Fissile.apply_specs(): [delete=, folder at 1, folder=, sync]
  fissile.api:Fissile.invoke(): [data at 2, data=, function at 1, function=, headers=, method=,
    path=, query=, requires function, sync, timeout=]
  fissile.api:Fissile.publish(): [data at 2, data=, headers=, id=, key=, requires data,
    requires topic, sync, topic at 1, topic=]
  fissile.api:Fissile.read(): [count=, requires topic, start=, sync, timeout=, topic at 1, topic=]
  fissile.api:Fissile.result(): [call_id at 1, call_id=, requires call_id, sync, wait=]
  fissile.api:Fissile.submit(): [data at 2, data=, dedup_key=, delay=, function at 1, function=,
    headers=, requires function, sync]
  fissile.api:FissileError: [is a Exception, status]
  fissile.api:Forbidden: [is a Exception, is a FissileError, status]
  fissile.api:Full: [is a Exception, is a FissileError, status]
  fissile.api:Invalid: [is a Exception, is a FissileError, is a ValueError, status]
  fissile.api:NotFound: [is a Exception, is a FissileError, status]
  fissile.api:Receipt: [duplicate, sequence]
  fissile.api:Receipt(): [duplicate at 2, duplicate=, requires duplicate, requires sequence,
    sequence at 1, sequence=, sync]
  fissile.api:Response: [body, headers, json, ok, status, text]
  fissile.api:Response(): [body at 1, body=, headers at 2, headers=, requires body,
    requires headers, requires status, status at 3, status=, sync]
  fissile.api:Response.json(): [sync]
  fissile.api:Result: [attempts, id, of, reason, response, state]
  fissile.api:Result(): [attempts at 3, attempts=, id at 1, id=, reason at 4, reason=,
    requires attempts, requires id, requires reason, requires response, requires state,
    response at 5, response=, state at 2, state=, sync]
  fissile.api:Result.of(): [found at 1, found=, requires found, sync]
  fissile.api:TooLarge: [is a Exception, is a FissileError, status]
  fissile.api:Unavailable: [is a Exception, is a FissileError, status]
  fissile.bus.errors:Conflict: [is a Exception, is a FissileError, status]
  fissile.bus.errors:FissileError: [is a Exception, status]
  fissile.bus.errors:Forbidden: [is a Exception, is a FissileError, status]
  fissile.bus.errors:Full: [is a Exception, is a FissileError, status]
  fissile.bus.errors:Invalid: [is a Exception, is a FissileError, is a ValueError, status]
  fissile.bus.errors:NewerFormat: [is a Exception, is a FissileError, status]
  fissile.bus.errors:NoResponders: [is a Exception, is a FissileError, is a NotFound, status]
  fissile.bus.errors:NotFound: [is a Exception, is a FissileError, status]
  fissile.bus.errors:TooLarge: [is a Exception, is a FissileError, status]
  fissile.bus.errors:Unavailable: [is a Exception, is a FissileError, status]
  fissile.bus.plans:Alias: [function, key, name, namespace, requires function, requires name,
    requires namespace, requires weights, weights]
  fissile.bus.plans:Code: [digest, entrypoint, filename, keep_archive, requires digest]
  fissile.bus.plans:Cors: [credentials, exposed_headers, headers, max_age, methods, origins]
  fissile.bus.plans:Deduplication: [field, header, window]
  fissile.bus.plans:Destination: [alias, function, topic, version]
  fissile.bus.plans:Lane: [batch_size, batch_window, error_outbox, error_topic, exclusive, filter,
    headers, id, key, kind, max_concurrency, method, namespace, ordered, path, paused, rate,
    requires id, requires kind, requires namespace, requires source, requires target,
    requires trigger, response_outbox, response_topic, retry, source, target, topic, trigger]
  fissile.bus.plans:Lane .error_outbox: [stream, subject]
  fissile.bus.plans:Lane .response_outbox: [stream, subject]
  fissile.bus.plans:Lane .retry: [attempts, base, cap, jitter, max_age]
  fissile.bus.plans:Lane .source: [consumer, start, stream, subject]
  fissile.bus.plans:Lane .target: [alias, name, namespace, version, weights]
  fissile.bus.plans:Mount: [kind, name, path, requires kind, requires name]
  fissile.bus.plans:Obstacle: [message, passing, requires message]
  fissile.bus.plans:Outbox: [requires stream, requires subject, stream, subject]
  fissile.bus.plans:Redrive: [key, lane, requires lane, requires source, source]
  fissile.bus.plans:Redrive .source: [consumer, start, stream, subject]
  fissile.bus.plans:Retry: [attempts, base, cap, jitter, max_age]
  fissile.bus.plans:Revision: [async_retry, calls_per_instance, code, environment, id,
    idle_timeout, key, max_instances, min_instances, mounts, name, namespace, obstacle, on_failure,
    on_success, once_only, publishes, requires id, requires name, requires namespace,
    resource_version, retained_instances, specialization_timeout, strategy, streaming, timeout,
    uid, variables, version]
  fissile.bus.plans:Revision .async_retry: [attempts, base, cap, jitter, max_age]
  fissile.bus.plans:Revision .code: [digest, entrypoint, filename, keep_archive]
  fissile.bus.plans:Revision .mounts: [kind, name, path]
  fissile.bus.plans:Revision .obstacle: [message, passing]
  fissile.bus.plans:Revision .on_failure: [alias, function, topic, version]
  fissile.bus.plans:Revision .on_success: [alias, function, topic, version]
  fissile.bus.plans:Revision .streaming: [idle_timeout, max_duration]
  fissile.bus.plans:Revision .variables: [key, name, optional, source, value]
  fissile.bus.plans:Revision .variables .source: [kind, name, path]
  fissile.bus.plans:Route: [asynchronous, cors, created, deduplicate, delay, host, is_prefix,
    keep_prefix, key, methods, name, namespace, path, requires methods, requires name,
    requires namespace, requires path, requires target, skip_login, target, uid]
  fissile.bus.plans:Route .cors: [credentials, exposed_headers, headers, max_age, methods,
    origins]
  fissile.bus.plans:Route .deduplicate: [field, header, window]
  fissile.bus.plans:Route .target: [alias, name, namespace, version, weights]
  fissile.bus.plans:SHORTAGE_KEY: [= shortage]
  fissile.bus.plans:Shortage: [message, requires message]
  fissile.bus.plans:Source: [consumer, requires consumer, requires stream, requires subject, start,
    stream, subject]
  fissile.bus.plans:Streaming: [idle_timeout, max_duration]
  fissile.bus.plans:Target: [alias, key, label, name, namespace, requires namespace, version,
    weights]
  fissile.bus.plans:Variable: [key, name, optional, requires name, source, value]
  fissile.bus.plans:Variable .source: [kind, name, path]
  fissile.bus.plans:alias_key: []
  fissile.bus.plans:alias_key(): [name at 2, name=, namespace at 1, namespace=, requires name,
    requires namespace, sync]
  fissile.bus.plans:decode_plan: []
  fissile.bus.plans:decode_plan(): [data at 2, data=, key at 1, key=, requires data, requires key,
    sync]
  fissile.bus.plans:redrive_key: []
  fissile.bus.plans:redrive_key(): [lane_id at 1, lane_id=, requires lane_id, sync]
  fissile.bus.plans:revision_key: []
  fissile.bus.plans:revision_key(): [name at 2, name=, namespace at 1, namespace=, requires name,
    requires namespace, sync, version at 3, version=]
  fissile.bus.resources.environment:Environment: [api_version, kind, metadata, name, namespace,
    spec, status]
  fissile.bus.resources.environment:Environment .metadata: [annotations, creation_timestamp,
    generation, labels, name, namespace, resource_version, uid]
  fissile.bus.resources.environment:Environment .spec: [allow_access_to_external_network,
    allowed_functions_per_container, builder, image_pull_secret, keep_archive, pool_size,
    resources, runtime, termination_grace_period, version]
  fissile.bus.resources.environment:Environment .spec .builder: [command, container, image,
    pod_spec]
  fissile.bus.resources.environment:Environment .spec .runtime: [command, container, image,
    language, pod_spec]
  fissile.bus.resources.environment:Environment .status: [conditions, observed_generation]
  fissile.bus.resources.environment:Environment .status .conditions: [last_transition_time,
    message, observed_generation, reason, status, type]
  fissile.components.builder.build_log:BuildLog: [say, write]
  fissile.components.builder.build_log:BuildLog.say(): [line at 1, line=, requires line, sync]
  fissile.components.builder.build_log:BuildLog.write(): [output at 1, output=, requires output,
    sync]
  fissile.components.builder.runner:Order: [command, environment, folder, source]
  fissile.components.builder.runner:Order(): [command at 2, command=, environment at 3,
    environment=, folder at 4, folder=, requires command, requires environment, requires folder,
    requires source, source at 1, source=, sync]
  fissile.components.builder.runner:Runner: [identity, requires identity, requires run, run]
  fissile.components.builder.runner:Runner.run(): [async, build_log at 2, build_log=, order at 1,
    order=, requires build_log, requires order]
  fissile.components.controller.access.grants:Authorizer: [identify, requires identify]
  fissile.components.controller.access.grants:Authorizer.identify(): [async, requires token,
    token at 1, token=]
  fissile.components.controller.access.grants:Grant: [access, allows, name, namespace, require,
    topics]
  fissile.components.controller.access.grants:Grant(): [access at 2, access=, name at 1, name=,
    namespace at 3, namespace=, requires access, requires name, sync, topics at 4, topics=]
  fissile.components.controller.access.grants:Grant.allows(): [need at 1, need=, requires need,
    sync]
  fissile.components.controller.access.grants:Grant.require(): [need at 1, need=, requires need,
    sync]
  fissile.components.controller.access.grants:Need: [action, name, scope]
  fissile.components.controller.access.grants:Need(): [action at 1, action=, name at 3, name=,
    requires action, requires scope, scope at 2, scope=, sync]
  fissile.executor.backends.protocol:Backend: [check, close, ensure, remove, requires check,
    requires close, requires ensure, requires remove, requires retain, requires survey,
    requires watch, retain, survey, watch]
  fissile.executor.backends.protocol:Backend.check(): [requires template, sync, template at 1,
    template=]
  fissile.executor.backends.protocol:Backend.close(): [async]
  fissile.executor.backends.protocol:Backend.ensure(): [async, requires workload, workload at 1,
    workload=]
  fissile.executor.backends.protocol:Backend.remove(): [async, grace at 2, grace=, requires grace,
    requires workload, workload at 1, workload=]
  fissile.executor.backends.protocol:Backend.retain(): [requires templates, sync, templates at 1,
    templates=]
  fissile.executor.backends.protocol:Backend.survey(): [async]
  fissile.executor.backends.protocol:Backend.watch(): [sync]
  fissile.executor.backends.protocol:Ended: [ahead, cause, workload]
  fissile.executor.backends.protocol:Ended(): [ahead at 3, ahead=, cause at 2, cause=,
    requires cause, requires workload, sync, workload at 1, workload=]
  fissile.executor.backends.protocol:Found: [address, used]
  fissile.executor.backends.protocol:Found(): [address at 1, address=, requires address,
    requires used, sync, used at 2, used=]
  fissile.executor.backends.protocol:Template: [announces, command, fingerprint, image, language,
    variables]
  fissile.executor.backends.protocol:Template(): [command at 4, command=, image at 1, image=,
    language at 2, language=, requires image, requires language, sync, variables at 3, variables=]
  fissile.executor.backends.protocol:Workload: [function, id, spare, template]
  fissile.executor.backends.protocol:Workload(): [function at 4, function=, id at 1, id=,
    requires id, requires template, spare at 3, spare=, sync, template at 2, template=]
  fissile.executor.backends.site:Site: [backend, code, loader]
  fissile.executor.backends.site:Site(): [backend at 1, backend=, code at 3, code=, loader at 2,
    loader=, requires backend, requires code, requires loader, sync]
  fissile.executor.scaling.strategy:Strategy: [idle_timeout, minimum, wanted]
  fissile.executor.scaling.strategy:Strategy.idle_timeout(): [requires revision, revision at 1,
    revision=, sync]
  fissile.executor.scaling.strategy:Strategy.minimum(): [requires revision, revision at 1,
    revision=, sync]
  fissile.executor.scaling.strategy:Strategy.wanted(): [asked at 2, asked=, requires asked,
    requires revision, revision at 1, revision=, sync]
  fissile.executor.specialization:InstanceLost: [is a Exception]
  fissile.executor.specialization:LoadFailed: [detail, from_traceback, is a Exception,
    is a FissileError, status]
  fissile.executor.specialization:LoadFailed(): [detail at 2, detail=, message at 1, message=,
    requires message, sync]
  fissile.executor.specialization:LoadFailed.from_traceback(): [requires text, sync, text at 1,
    text=]
  fissile.executor.specialization:Loader: [announces, load, requires announces, requires load]
  fissile.executor.specialization:Loader.load(): [address at 2, address=, async, requires address,
    requires specialization, requires workload, specialization at 3, specialization=,
    workload at 1, workload=]
  fissile.executor.specialization:Specialization: [code, code_name, environment_version, files,
    order, revision, variables]
  fissile.executor.specialization:Specialization(): [code at 2, code=, environment_version at 3,
    environment_version=, files at 4, files=, requires code, requires environment_version,
    requires files, requires revision, requires variables, revision at 1, revision=, sync,
    variables at 5, variables=]
  fissile.executor.specialization:Specialization.order(): [filepath at 1, filepath=,
    requires filepath, sync]
  fissile.fetcher.cache:CodeCache: [get]
  fissile.fetcher.cache:CodeCache.get(): [async, code at 1, code=, requires code]
  fissile.testing:Platform: [__enter__, __exit__, api, bus_url, cli, command, env, flags, folder,
    home, instance_pids, internal, kill, log, nats, pids, process, router, start, stop, token,
    wait_ready]
  fissile.testing:Platform(): ['*args', env=, folder at 1, folder=, requires folder, sync]
  fissile.testing:Platform.__enter__(): [sync]
  fissile.testing:Platform.__exit__(): ['*args', sync]
  fissile.testing:Platform.cli(): ['*args', check=, input=, sync]
  fissile.testing:Platform.command(): ['*args', sync]
  fissile.testing:Platform.instance_pids(): [function at 1, function=, sync]
  fissile.testing:Platform.kill(): [name at 1, name=, requires name, sync]
  fissile.testing:Platform.log(): [sync]
  fissile.testing:Platform.pids(): [sync]
  fissile.testing:Platform.start(): [sync]
  fissile.testing:Platform.stop(): [sync]
  fissile.testing:Platform.wait_ready(): [sync, timeout at 1, timeout=]
  fissile.triggers.brokers.options:Options: [choice, get, require, scrub, switch]
  fissile.triggers.brokers.options:Options(): [metadata at 1, metadata=, requires metadata,
    requires secret, secret at 2, secret=, sync]
  fissile.triggers.brokers.options:Options.choice(): [choices at 2, choices=, default at 3,
    default=, name at 1, name=, requires choices, requires default, requires name, sync]
  fissile.triggers.brokers.options:Options.get(): ['*args', sync]
  fissile.triggers.brokers.options:Options.require(): ['*args', sync]
  fissile.triggers.brokers.options:Options.scrub(): [requires text, sync, text at 1, text=]
  fissile.triggers.brokers.options:Options.switch(): [default at 2, default=, name at 1, name=,
    requires name, sync]
  fissile.triggers.brokers.protocol:Broker: [browse, is_ordered, requires browse,
    requires is_ordered, requires sink, requires source, requires unsubscribe, sink, source,
    unsubscribe]
  fissile.triggers.brokers.protocol:Broker(): [options at 1, options=, requires options, sync]
  fissile.triggers.brokers.protocol:Broker.browse(): [from_start at 2, from_start=,
    requires from_start, requires topic, sync, topic at 1, topic=]
  fissile.triggers.brokers.protocol:Broker.is_ordered(): [options at 1, options=, requires options,
    sync]
  fissile.triggers.brokers.protocol:Broker.sink(): [requires topic, sync, topic at 1, topic=]
  fissile.triggers.brokers.protocol:Broker.source(): [requires subscription, subscription at 1,
    subscription=, sync]
  fissile.triggers.brokers.protocol:Broker.unsubscribe(): [async, requires subscription,
    subscription at 1, subscription=]
  fissile.triggers.brokers.protocol:BrokerError: [is a Exception, is a FissileError, reason,
    status]
  fissile.triggers.brokers.protocol:BrokerError(): [message at 2, message=, reason at 1, reason=,
    requires message, requires reason, sync]
  fissile.triggers.brokers.protocol:Message: [body, facts, handle, headers, id, key, order]
  fissile.triggers.brokers.protocol:Message(): [body at 1, body=, facts at 5, facts=, handle at 7,
    handle=, headers at 4, headers=, id at 2, id=, key at 3, key=, order at 6, order=,
    requires body, sync]
  fissile.triggers.brokers.protocol:Sink: [requires send, send]
  fissile.triggers.brokers.protocol:Sink.send(): [async, messages at 1, messages=,
    requires messages]
  fissile.triggers.brokers.protocol:Source: [lag, receive, requires lag, requires receive,
    requires settle, settle]
  fissile.triggers.brokers.protocol:Source.lag(): [async]
  fissile.triggers.brokers.protocol:Source.receive(): [async, most at 1, most=, requires most]
  fissile.triggers.brokers.protocol:Source.settle(): [async, messages at 1, messages=,
    requires messages]
  fissile.triggers.brokers.protocol:Subscription: [earliest, name, ordered, topic]
  fissile.triggers.brokers.protocol:Subscription(): [earliest at 3, earliest=, name at 2, name=,
    ordered at 4, ordered=, requires earliest, requires name, requires ordered, requires topic,
    sync, topic at 1, topic=]
  fissile_sdk:PublishError: [is a Exception, status]
  fissile_sdk:PublishError(): [message at 1, message=, requires message, status at 2, status=,
    sync]
  fissile_sdk:publish: []
  fissile_sdk:publish(): [cause=, data at 2, data=, headers=, id=, key=, requires data,
    requires topic, sync, topic at 1, topic=]
router:
  internal GET /_version: [Build, ServerTime, answers 200]
  internal GET /fissile-result/{id}: [answers 202, attempts, id, state]
  internal GET /fission-function/default/hi: [answers 200]
  internal GET /fission-function/hi: [answers 200]
  internal GET /readyz: [answers 200]
  internal GET /router-healthz: [answers 200]
  public GET /: [answers 200]
  public GET /_version: [Build, ServerTime, answers 200]
  public GET /fissile-result/{id}: [answers 202, attempts, id, state]
  public GET /fission-function/default/hi: [answers 200]
  public GET /fission-function/hi: [answers 200]
  public GET /readyz: [answers 200]
  public GET /router-healthz: [answers 200]
  public POST /auth/login: [accesstoken, answers 201, tokentype]
settings:
  bridge: [FISSILE_KAFKA_BROKERS]
  builder: [FISSILE_ARCHIVE_GRACE, FISSILE_BUILDER, FISSILE_BUILD_TIMEOUT, FISSILE_DATA_DIR,
    FISSILE_KUBECONFIG, FISSILE_KUBE_CONTEXT, FISSILE_MAX_ARCHIVE_BYTES, FISSILE_PARALLEL_BUILDS,
    FISSILE_PODS_ARCHIVE_HOST, FISSILE_PODS_ARCHIVE_PORT, FISSILE_PODS_BUILDER_IMAGES,
    FISSILE_PODS_BUILDER_NAMESPACE, FISSILE_PODS_FETCHER_IMAGE, FISSILE_PODS_FETCHER_RESOURCES,
    FISSILE_PODS_FUNCTION_NAMESPACE, FISSILE_PODS_NAMESPACES, FISSILE_PODS_OWNER,
    FISSILE_PODS_PULL_POLICY, FISSILE_PODS_PULL_SECRETS, FISSILE_PODS_RUNTIME_IMAGES,
    FISSILE_PODS_SCHEDULING_PATIENCE, FISSILE_PODS_SECURITY_CONTEXT, FISSILE_S3_ACCESS_KEY_ID,
    FISSILE_S3_BUCKET, FISSILE_S3_ENDPOINT, FISSILE_S3_PREFIX, FISSILE_S3_REGION,
    FISSILE_S3_SECRET_ACCESS_KEY, FISSILE_SERVICE_ACCOUNT_DIR, requires FISSILE_DATA_DIR,
    requires FISSILE_PODS_FETCHER_IMAGE]
  controller: [FISSILE_API_FD, FISSILE_API_HOST, FISSILE_API_PORT, FISSILE_API_URL,
    FISSILE_AUTHORIZER, FISSILE_CONSOLE_HOSTS, FISSILE_INFLUXDB_CREATE_ADMIN,
    FISSILE_INFLUXDB_DATABASE, FISSILE_INFLUXDB_PASSWORD, FISSILE_INFLUXDB_RETENTION_DAYS,
    FISSILE_INFLUXDB_URL, FISSILE_INFLUXDB_USERNAME, FISSILE_KUBECONFIG, FISSILE_KUBERNETES,
    FISSILE_KUBE_CONTEXT, FISSILE_MAX_ARCHIVE_BYTES, FISSILE_METRICS_HOST, FISSILE_METRICS_PORT,
    FISSILE_NAMESPACES, FISSILE_OTLP_ENDPOINT, FISSILE_OTLP_HEADERS, FISSILE_PROMETHEUS_URL,
    FISSILE_PUBLISHERS_URL, FISSILE_ROUTER_SERVICE, FISSILE_ROUTER_SERVICE_PORT,
    FISSILE_S3_ACCESS_KEY_ID, FISSILE_S3_BUCKET, FISSILE_S3_ENDPOINT, FISSILE_S3_PREFIX,
    FISSILE_S3_REGION, FISSILE_S3_SECRET_ACCESS_KEY, FISSILE_SERVICE_ACCOUNT_DIR, FISSILE_TLS_CERT,
    FISSILE_TLS_KEY, FISSILE_TOKEN, requires FISSILE_TOKEN]
  documented: [FISSILE_ABANDONED_AFTER, FISSILE_API_FD, FISSILE_API_HOST, FISSILE_API_PORT,
    FISSILE_API_URL, FISSILE_ARCHIVE_GRACE, FISSILE_AUTH, FISSILE_AUTHORIZER,
    FISSILE_AUTH_PASSWORD, FISSILE_AUTH_URI, FISSILE_AUTH_USERNAME, FISSILE_BACKEND,
    FISSILE_BUILDER, FISSILE_BUILDS, FISSILE_BUILD_TIMEOUT, FISSILE_BUS_DIR, FISSILE_CA_FILE,
    FISSILE_CONFIGS_DIR, FISSILE_CONNECT_TIMEOUT, FISSILE_CONSOLE_HOSTS, FISSILE_COUNTS,
    FISSILE_DATA_DIR, FISSILE_DEAD, FISSILE_DISK_RESERVE, FISSILE_FAN_OUT_HOST,
    FISSILE_FAN_OUT_PORT, FISSILE_HOME, FISSILE_INFLUXDB_CREATE_ADMIN, FISSILE_INFLUXDB_DATABASE,
    FISSILE_INFLUXDB_PASSWORD, FISSILE_INFLUXDB_RETENTION_DAYS, FISSILE_INFLUXDB_URL,
    FISSILE_INFLUXDB_USERNAME, FISSILE_INTERNAL_FD, FISSILE_INTERNAL_HOST, FISSILE_INTERNAL_PORT,
    FISSILE_JWT_EXPIRY_TIME, FISSILE_JWT_ISSUER, FISSILE_JWT_SIGNING_KEY, FISSILE_KAFKA_BROKERS,
    FISSILE_KEPT_LOGS, FISSILE_KUBECONFIG, FISSILE_KUBERNETES, FISSILE_KUBE_CONTEXT,
    FISSILE_LOGGER_NAMESPACES, FISSILE_LOGGER_NODE, FISSILE_LOGGER_PODS_DIR, FISSILE_LOGS,
    FISSILE_LOG_FORMAT, FISSILE_LOG_LEVEL, FISSILE_LOG_RATE, FISSILE_LOG_SIZE,
    FISSILE_LOOK_INTERVAL, FISSILE_MAX_ARCHIVE_BYTES, FISSILE_MAX_INSTANCES, FISSILE_METRICS_HOST,
    FISSILE_METRICS_PORT, FISSILE_MOST_IDS, FISSILE_NAME, FISSILE_NAMESPACES, FISSILE_NATS_CA_FILE,
    FISSILE_NATS_CERT_FILE, FISSILE_NATS_KEY_FILE, FISSILE_NATS_PINNED_CERT, FISSILE_NATS_SERVER,
    FISSILE_NATS_URL, FISSILE_OTLP_ENDPOINT, FISSILE_OTLP_HEADERS, FISSILE_PARALLEL_BUILDS,
    FISSILE_PODS_ARCHIVE_HOST, FISSILE_PODS_ARCHIVE_PORT, FISSILE_PODS_BUILDER_IMAGES,
    FISSILE_PODS_BUILDER_NAMESPACE, FISSILE_PODS_FETCHER_IMAGE, FISSILE_PODS_FETCHER_RESOURCES,
    FISSILE_PODS_FUNCTION_NAMESPACE, FISSILE_PODS_NAMESPACES, FISSILE_PODS_OWNER,
    FISSILE_PODS_PULL_POLICY, FISSILE_PODS_PULL_SECRETS, FISSILE_PODS_RUNTIME_IMAGES,
    FISSILE_PODS_SCHEDULING_PATIENCE, FISSILE_PODS_SECURITY_CONTEXT, FISSILE_PRIVATE_MOUNTS,
    FISSILE_PROMETHEUS_URL, FISSILE_PUBLIC_FUNCTION_URLS, FISSILE_PUBLIC_URL,
    FISSILE_PUBLISHERS_URL, FISSILE_RECORDS, FISSILE_REPLICAS, FISSILE_RESULTS, FISSILE_ROUTER_FD,
    FISSILE_ROUTER_GRACE, FISSILE_ROUTER_HOST, FISSILE_ROUTER_NOTICE, FISSILE_ROUTER_PORT,
    FISSILE_ROUTER_SERVICE, FISSILE_ROUTER_SERVICE_PORT, FISSILE_RUN_DIR, FISSILE_SECRETS_DIR,
    FISSILE_SERVICE_ACCOUNT_DIR, FISSILE_STRATEGY, FISSILE_SWEEP_INTERVAL, FISSILE_TELEMETRY,
    FISSILE_TICKS, FISSILE_TLS_CERT, FISSILE_TLS_KEY, FISSILE_TOKEN, FISSILE_TRACEBACK,
    FISSILE_WATCHED, FISSILE_WATCHES, FISSILE_WATCH_CLUSTER, FISSILE_WATCH_INTERVAL,
    FISSILE_WATCH_SECRETS, FISSILE_WORK, FISSION_AUTH_TOKEN, FISSION_AUTH_URI,
    FISSION_DEFAULT_NAMESPACE, FISSION_NAMESPACE, FISSION_ROUTER, FISSION_ROUTER_URL, FISSION_URL]
  every component: [FISSILE_CONNECT_TIMEOUT, FISSILE_NAME, FISSILE_NATS_CA_FILE,
    FISSILE_NATS_CERT_FILE, FISSILE_NATS_KEY_FILE, FISSILE_NATS_PINNED_CERT, FISSILE_NATS_URL,
    FISSILE_REPLICAS]
  executor: [FISSILE_BACKEND, FISSILE_DATA_DIR, FISSILE_KEPT_LOGS, FISSILE_KUBECONFIG,
    FISSILE_KUBE_CONTEXT, FISSILE_LOG_RATE, FISSILE_LOG_SIZE, FISSILE_MAX_ARCHIVE_BYTES,
    FISSILE_MAX_INSTANCES, FISSILE_PODS_ARCHIVE_HOST, FISSILE_PODS_ARCHIVE_PORT,
    FISSILE_PODS_BUILDER_IMAGES, FISSILE_PODS_BUILDER_NAMESPACE, FISSILE_PODS_FETCHER_IMAGE,
    FISSILE_PODS_FETCHER_RESOURCES, FISSILE_PODS_FUNCTION_NAMESPACE, FISSILE_PODS_NAMESPACES,
    FISSILE_PODS_OWNER, FISSILE_PODS_PULL_POLICY, FISSILE_PODS_PULL_SECRETS,
    FISSILE_PODS_RUNTIME_IMAGES, FISSILE_PODS_SCHEDULING_PATIENCE, FISSILE_PODS_SECURITY_CONTEXT,
    FISSILE_PRIVATE_MOUNTS, FISSILE_RUN_DIR, FISSILE_S3_ACCESS_KEY_ID, FISSILE_S3_BUCKET,
    FISSILE_S3_ENDPOINT, FISSILE_S3_PREFIX, FISSILE_S3_REGION, FISSILE_S3_SECRET_ACCESS_KEY,
    FISSILE_SERVICE_ACCOUNT_DIR, FISSILE_STRATEGY, requires FISSILE_DATA_DIR,
    requires FISSILE_PODS_FETCHER_IMAGE, requires FISSILE_RUN_DIR]
  janitor: [FISSILE_ABANDONED_AFTER, FISSILE_BUS_DIR, FISSILE_DISK_RESERVE, FISSILE_MOST_IDS,
    FISSILE_SWEEP_INTERVAL, FISSILE_WATCH_INTERVAL]
  kubewatcher: [FISSILE_KUBECONFIG, FISSILE_KUBE_CONTEXT, FISSILE_SERVICE_ACCOUNT_DIR,
    FISSILE_WATCH_CLUSTER, FISSILE_WATCH_SECRETS]
  logger: [FISSILE_INFLUXDB_CREATE_ADMIN, FISSILE_INFLUXDB_DATABASE, FISSILE_INFLUXDB_PASSWORD,
    FISSILE_INFLUXDB_RETENTION_DAYS, FISSILE_INFLUXDB_URL, FISSILE_INFLUXDB_USERNAME,
    FISSILE_KUBECONFIG, FISSILE_KUBE_CONTEXT, FISSILE_LOGGER_NAMESPACES, FISSILE_LOGGER_NODE,
    FISSILE_LOGGER_PODS_DIR, FISSILE_LOG_RATE, FISSILE_SERVICE_ACCOUNT_DIR]
  router: [FISSILE_AUTH, FISSILE_AUTH_PASSWORD, FISSILE_AUTH_URI, FISSILE_AUTH_USERNAME,
    FISSILE_FAN_OUT_HOST, FISSILE_FAN_OUT_PORT, FISSILE_INTERNAL_FD, FISSILE_INTERNAL_HOST,
    FISSILE_INTERNAL_PORT, FISSILE_JWT_EXPIRY_TIME, FISSILE_JWT_ISSUER, FISSILE_JWT_SIGNING_KEY,
    FISSILE_OTLP_ENDPOINT, FISSILE_PUBLIC_FUNCTION_URLS, FISSILE_PUBLIC_URL, FISSILE_ROUTER_FD,
    FISSILE_ROUTER_GRACE, FISSILE_ROUTER_HOST, FISSILE_ROUTER_NOTICE, FISSILE_ROUTER_PORT,
    FISSILE_TELEMETRY, FISSILE_TLS_CERT, FISSILE_TLS_KEY]
  timer: []
  topic: [FISSILE_LOOK_INTERVAL]
spec files:
  ArchiveUploadSpec: [exclude, include, name]
  DeploymentConfig: [name, uid]
streams:
  FISSILE_BUILDS: [fissile.builds.>]
  FISSILE_COUNTS: [fissile.counts.>]
  FISSILE_DEAD: [fissile.dead.>]
  FISSILE_LOGS: [fissile.logs.>]
  FISSILE_RECORDS: [fissile.records.>]
  FISSILE_RESULTS: [fissile.results.>]
  FISSILE_TICKS: [fissile.ticks.>]
  FISSILE_WATCHED: [fissile.watched.>]
  FISSILE_WATCHES: [fissile.watches.>]
  FISSILE_WORK: [fissile.work.>]
  KV_fissile_attempts: [$KV.fissile_attempts.>]
  KV_fissile_builds: [$KV.fissile_builds.>]
  KV_fissile_claims: [$KV.fissile_claims.>]
  KV_fissile_instances: [$KV.fissile_instances.>]
  KV_fissile_leases: [$KV.fissile_leases.>]
  KV_fissile_members: [$KV.fissile_members.>]
  KV_fissile_meta: [$KV.fissile_meta.>]
  KV_fissile_plans: [$KV.fissile_plans.>]
  KV_fissile_resources: [$KV.fissile_resources.>]
  OBJ_fissile_archives: [$O.fissile_archives.C.>, $O.fissile_archives.M.>]
  OBJ_fissile_blobs: [$O.fissile_blobs.C.>, $O.fissile_blobs.M.>]
  topic-orders-new-e4d9f1205887e7be: [topics.orders.new]
