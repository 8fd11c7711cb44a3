openapi: 3.1.0
info:
  title: qdaemon
  version: "1"
  description: >-
    HTTP/1.1 and JSON, on the daemon's Unix socket and at the address `http.listen`. On the socket the
    kernel says who is calling: root and the daemon's own user may do everything, and any other user is
    a submitter. Over TCP, a bearer token has the role submitter, viewer or operator. Each operation's
    x-access says who else may use it: `read` and `metrics` are for every role, `user` is for submitters
    and operators, `oversee` for viewers and operators, `operate` for operators, and `admin` for no
    token. `public` needs no token. The metrics port serves `public` and `metrics` to anyone. Answers may
    gain fields, and an x-extensible-enum may gain values.
servers:
  - url: http://qdaemon
    description: Over the socket, as with curl --unix-socket /run/qdaemon/qdaemon.sock
  - url: "{url}"
    description: Over TCP, with a token
    variables: {url: {default: "http://127.0.0.1:9748"}}
security: [{}, {token: []}]

paths:
  /v1/jobs:
    post:
      operationId: submitJob
      summary: Submit a job, and answer once it is on disk
      x-access: user
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Known"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/NewJob"}}}
      responses:
        "200":
          description: The job that holds this `unique` key. Of another user's, only `id` and `state`.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/JobSummary"
                  - type: object
                    required: [id, state]
                    properties:
                      id: {$ref: "#/components/schemas/Id"}
                      state: {anyOf: [{$ref: "#/components/schemas/State"}, {type: "null"}]}
        "201":
          description: The job as it was stored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listJobs
      summary: List jobs, newest first
      x-access: read
      parameters:
        - $ref: "#/components/parameters/ByState"
        - $ref: "#/components/parameters/ByQueue"
        - $ref: "#/components/parameters/ByTask"
        - $ref: "#/components/parameters/ByKey"
        - $ref: "#/components/parameters/ByTag"
        - $ref: "#/components/parameters/ByParent"
        - $ref: "#/components/parameters/BySchedule"
        - $ref: "#/components/parameters/BySince"
        - $ref: "#/components/parameters/ByUntil"
        - $ref: "#/components/parameters/ByError"
        - $ref: "#/components/parameters/ByWords"
        - $ref: "#/components/parameters/Within"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - {name: before, in: query, schema: {type: integer}, description: The last page's `next`.}
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [jobs, next, partial]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/JobSummary"}}
                  next: {type: [integer, "null"]}
                  partial: {type: boolean, description: Time ran out before the page was full.}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/count:
    get:
      operationId: countJobs
      summary: Count the jobs that match, up to a limit
      x-access: read
      parameters:
        - $ref: "#/components/parameters/ByState"
        - $ref: "#/components/parameters/ByQueue"
        - $ref: "#/components/parameters/ByTask"
        - $ref: "#/components/parameters/ByKey"
        - $ref: "#/components/parameters/ByTag"
        - $ref: "#/components/parameters/ByParent"
        - $ref: "#/components/parameters/BySchedule"
        - $ref: "#/components/parameters/BySince"
        - $ref: "#/components/parameters/ByUntil"
        - $ref: "#/components/parameters/ByError"
        - $ref: "#/components/parameters/ByWords"
        - $ref: "#/components/parameters/Within"
        - name: for
          in: query
          description: Count only the jobs that this would change.
          schema: {enum: [cancel, retry]}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000000, default: 1000}}
      responses:
        "200":
          description: The count.
          content:
            application/json:
              schema:
                type: object
                required: [count, exact, before]
                properties:
                  count: {type: integer}
                  exact: {$ref: "#/components/schemas/Exact"}
                  before: {type: integer, description: Every job that was counted has a lower id.}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/batch:
    post:
      operationId: submitBatch
      summary: Submit jobs, all or none
      x-access: user
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - $ref: "#/components/parameters/Known"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [jobs]
              additionalProperties: false
              properties:
                jobs: {type: array, maxItems: 10000, items: {$ref: "#/components/schemas/NewJob"}}
      responses:
        "201":
          description: The ids, in order. A duplicate has the id of the existing job.
          content:
            application/json:
              schema:
                type: object
                required: [ids]
                properties:
                  ids: {$ref: "#/components/schemas/Ids"}
                  duplicates:
                    description: The positions of the duplicates, from 0. Absent if there are none.
                    type: array
                    items: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/{id}:
    get:
      operationId: getJob
      summary: Read a job, or wait for it
      x-access: read
      parameters:
        - $ref: "#/components/parameters/Id"
        - name: wait
          in: query
          description: Answer when the job has ended, or after this long; 60 seconds at most.
          schema: {$ref: "#/components/schemas/Duration"}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/{id}/output:
    get:
      operationId: getOutput
      summary: Read up to 1 MiB of a job's output
      x-access: read
      parameters:
        - $ref: "#/components/parameters/Id"
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
        - name: attempt
          in: query
          description: Which run; the latest by default. The last two are kept.
          schema: {type: integer, minimum: 1}
      responses:
        "200":
          description: Empty if there is nothing past the offset.
          content: {application/octet-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/{id}/cancel:
    post:
      operationId: cancelJob
      summary: Cancel a queued job, or ask a running one to stop
      x-access: user
      parameters: [{$ref: "#/components/parameters/Id"}]
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/{id}/events:
    post:
      operationId: sendEvent
      summary: Send a workflow the value for one of its receives
      x-access: user
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              additionalProperties: false
              properties:
                name: {type: string, minLength: 1, maxLength: 255}
                value: {}
      responses:
        "200":
          description: The event is on disk. It is `late` if its wait had already timed out.
          content:
            application/json:
              schema:
                type: object
                required: [id, name, late]
                properties:
                  id: {type: integer}
                  name: {type: string}
                  late: {type: boolean}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/{id}/retry:
    post:
      operationId: retryJob
      summary: Queue a failed or cancelled job again, or make a delayed one due
      x-access: operate
      parameters: [{$ref: "#/components/parameters/Id"}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {dependents: {$ref: "#/components/schemas/Dependents"}}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/results:
    post:
      operationId: readResults
      summary: Read the states and results of many jobs
      x-access: read
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ids]
              additionalProperties: false
              properties:
                ids: {$ref: "#/components/schemas/Ids", maxItems: 10000}
      responses:
        "200":
          description: In the order asked, as many as fit in 4 MiB of results and errors.
          content:
            application/json:
              schema:
                type: object
                required: [jobs, next]
                properties:
                  next:
                    description: The position in `ids` of the first that was left out.
                    type: [integer, "null"]
                  jobs:
                    type: array
                    items:
                      type: object
                      required: [id, state, result, error]
                      properties:
                        id: {$ref: "#/components/schemas/Id"}
                        state: {anyOf: [{$ref: "#/components/schemas/State"}, {type: "null"}]}
                        result: {description: Any JSON.}
                        result_typed: {const: true}
                        task: {type: string, description: Only beside result_typed.}
                        error: {$ref: "#/components/schemas/Problem"}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/cancel:
    post:
      operationId: cancelJobs
      summary: Cancel by filter
      x-access: user
      requestBody: {$ref: "#/components/requestBodies/Filter"}
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}

  /v1/jobs/retry:
    post:
      operationId: retryJobs
      summary: Retry failed jobs by filter; cancelled or delayed ones if `state` says so
      x-access: operate
      requestBody: {$ref: "#/components/requestBodies/Filter"}
      responses:
        "200": {$ref: "#/components/responses/Changed"}
        default: {$ref: "#/components/responses/Error"}

  /v1/schedules:
    get:
      operationId: listSchedules
      summary: List the schedules that the caller may see, and how they are doing
      x-access: read
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - {name: after, in: query, description: The last answer's `next`., schema: {type: string}}
      responses:
        "200":
          description: Those of the settings and the code come first. Each kind is in order of id.
          content:
            application/json:
              schema:
                type: object
                required: [schedules, next]
                properties:
                  schedules: {type: array, items: {$ref: "#/components/schemas/Schedule"}}
                  next: {type: [string, "null"]}
        default: {$ref: "#/components/responses/Error"}

  /v1/schedules/{name}:
    get:
      operationId: getSchedule
      summary: Read one schedule, with its job and its last runs
      x-access: read
      parameters: [{$ref: "#/components/parameters/Schedule"}]
      responses:
        "200":
          description: The schedule.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Schedule"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: storeSchedule
      summary: Store a schedule of the caller's own, or replace it
      x-access: user
      parameters:
        - {$ref: "#/components/parameters/Schedule"}
        - {$ref: "#/components/parameters/Known"}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              description: >-
                When it fires, beside the keys of a NewJob, except `start_at`, `after`, `unique` and
                `debounce`.
              type: object
              required: [cron]
              oneOf: [{required: [task]}, {required: [command]}]
              additionalProperties: true
              properties:
                cron: {type: string, examples: ["30 2 * * *", "@hourly"]}
                timezone: {type: [string, "null"], description: An IANA name. Null is the daemon's own.}
                overlap: {type: boolean}
                jitter: {$ref: "#/components/schemas/Duration"}
                enabled: {type: boolean}
                task: {type: string}
                args: {type: array}
                kwargs: {type: object}
                command: {type: array, minItems: 1, items: {type: string}, description: For admins.}
      responses:
        "200":
          description: It has replaced one of this name.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Schedule"}
        "201":
          description: It is new.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Schedule"}
        default: {$ref: "#/components/responses/Error"}
    patch:
      operationId: changeSchedule
      summary: Change when a schedule fires
      description: One of the settings or the code takes only `enabled`.
      x-access: user
      parameters: [{$ref: "#/components/parameters/Schedule"}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cron: {type: string, examples: ["30 2 * * *", "@hourly"]}
                timezone: {type: [string, "null"], description: An IANA name. Null is the daemon's own.}
                overlap: {type: boolean}
                jitter: {$ref: "#/components/schemas/Duration"}
                enabled: {type: boolean}
      responses:
        "200":
          description: The schedule as it now is.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Schedule"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeSchedule
      summary: Remove a stored schedule
      x-access: user
      parameters: [{$ref: "#/components/parameters/Schedule"}]
      responses:
        "200":
          description: It is gone. `removed` is false if there was none.
          content:
            application/json:
              schema:
                type: object
                required: [id, removed]
                properties: {id: {type: string}, removed: {type: boolean}}
        default: {$ref: "#/components/responses/Error"}

  /v1/schedules/{name}/trigger:
    post:
      operationId: triggerSchedule
      summary: Submit a schedule's job now
      x-access: user
      parameters:
        - {$ref: "#/components/parameters/Schedule"}
        - {$ref: "#/components/parameters/IdempotencyKey"}
      responses:
        "200":
          description: It may not overlap, and this job of its own has not ended.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Triggered"}
        "201":
          description: The job is on disk.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Triggered"}
        default: {$ref: "#/components/responses/Error"}

  /v1/tasks:
    get:
      operationId: listTasks
      summary: List the functions and named commands that this daemon has
      x-access: read
      parameters:
        - {name: name, in: query, description: Only the task with this name., schema: {type: string}}
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema:
                type: object
                required: [tasks]
                properties:
                  tasks:
                    type: array
                    items:
                      type: object
                      required: [name, kind, queue, parameters, positional]
                      properties:
                        name: {type: string}
                        kind: {enum: [function, command]}
                        queue: {type: string}
                        parameters: {$ref: "#/components/schemas/Strings"}
                        positional: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /v1/caller:
    get:
      operationId: getCaller
      summary: Say who the daemon takes the caller for
      x-access: read
      responses:
        "200":
          description: On the socket, `token` is null.
          content:
            application/json:
              schema:
                type: object
                required: [role, token]
                properties:
                  role: {type: string, x-extensible-enum: [submitter, viewer, operator, admin]}
                  token: {type: [string, "null"], description: The token's name.}
        default: {$ref: "#/components/responses/Error"}

  /v1/status:
    get:
      operationId: getStatus
      summary: Describe the daemon, its queues and what is running
      x-access: oversee
      parameters:
        - name: partial
          in: query
          description: While the journal cannot be read, answer with what the process knows, not 503.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: The status.
          content:
            application/json:
              schema:
                oneOf:
                  - {$ref: "#/components/schemas/Status"}
                  - {$ref: "#/components/schemas/PartialStatus"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues:
    get:
      operationId: getQueues
      summary: Read each queue's recent rate and backlog, and why its jobs wait
      x-access: oversee
      parameters:
        - name: span
          in: query
          description: How far back; 10 minutes by default, and an hour at most.
          schema: {$ref: "#/components/schemas/Duration"}
      responses:
        "200":
          description: Up to 100 queues, by name. Each series has a point for each step, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [start_at, step_seconds, queues]
                properties:
                  start_at: {$ref: "#/components/schemas/Time"}
                  step_seconds: {type: integer}
                  queues:
                    type: object
                    additionalProperties:
                      type: object
                      required: [succeeded, failed, backlog, waiting]
                      properties:
                        succeeded: {$ref: "#/components/schemas/Series"}
                        failed: {$ref: "#/components/schemas/Series"}
                        backlog: {$ref: "#/components/schemas/Series"}
                        waiting:
                          type: array
                          items:
                            type: object
                            required: [code, count, exact]
                            properties:
                              code: {type: string, description: As a job's `waiting.code`.}
                              count: {type: integer}
                              exact: {$ref: "#/components/schemas/Exact"}
        default: {$ref: "#/components/responses/Error"}

  /v1/failures:
    get:
      operationId: listFailures
      summary: List the failed jobs in groups, by task and error
      x-access: oversee
      responses:
        "200":
          description: Up to 200 groups, the one that failed last first.
          content:
            application/json:
              schema:
                type: object
                required: [failures, complete]
                properties:
                  complete: {type: boolean, description: False if there are more groups.}
                  failures:
                    type: array
                    items:
                      type: object
                      required: [task, error, count, exact, first_at, last_at, job, message, filter]
                      properties:
                        task: {type: string}
                        error: {type: string, description: "An exception's class, or else the code."}
                        count: {type: integer}
                        exact: {$ref: "#/components/schemas/Exact"}
                        first_at: {$ref: "#/components/schemas/Time"}
                        last_at: {$ref: "#/components/schemas/Time"}
                        job: {$ref: "#/components/schemas/Id", description: The one that failed last.}
                        message: {type: string, description: That job's.}
                        filter:
                          description: The filters that pick this group's jobs.
                          type: object
                          additionalProperties: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/shutdowns:
    get:
      operationId: listShutdowns
      summary: List this host's shutdown reports
      x-access: oversee
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 20}}
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema:
                type: object
                required: [shutdowns]
                properties:
                  shutdowns: {type: array, items: {$ref: "#/components/schemas/Report"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{name}/pause:
    post:
      operationId: pauseQueue
      summary: Start no more of a queue's jobs, also after a restart
      x-access: operate
      parameters: [{$ref: "#/components/parameters/Queue"}]
      responses:
        "200": {$ref: "#/components/responses/Paused"}
        default: {$ref: "#/components/responses/Error"}

  /v1/queues/{name}/resume:
    post:
      operationId: resumeQueue
      summary: End a queue's pause
      x-access: operate
      parameters: [{$ref: "#/components/parameters/Queue"}]
      responses:
        "200": {$ref: "#/components/responses/Paused"}
        default: {$ref: "#/components/responses/Error"}

  /v1/quiet:
    post:
      operationId: quiet
      summary: Start no more jobs, until a resume or a restart
      x-access: operate
      responses:
        "200": {$ref: "#/components/responses/Lifecycle"}
        default: {$ref: "#/components/responses/Error"}

  /v1/resume:
    post:
      operationId: resume
      summary: End the quiet
      x-access: operate
      responses:
        "200": {$ref: "#/components/responses/Lifecycle"}
        default: {$ref: "#/components/responses/Error"}

  /v1/reload:
    post:
      operationId: reload
      summary: Reload the settings
      x-access: admin
      responses:
        "200":
          description: The top-level keys that changed.
          content:
            application/json:
              schema:
                type: object
                required: [changed]
                properties: {changed: {$ref: "#/components/schemas/Strings"}}
        default: {$ref: "#/components/responses/Error"}

  /v1/upgrade:
    post:
      operationId: upgrade
      summary: Hand over to a new process
      x-access: admin
      responses:
        "200":
          description: The new process is serving.
          content:
            application/json:
              schema:
                type: object
                required: [pid, previous_pid]
                properties: {pid: {type: integer}, previous_pid: {type: integer}}
        default: {$ref: "#/components/responses/Error"}

  /v1/stop:
    post:
      operationId: stop
      summary: Stop, and answer last of all
      x-access: admin
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: {patient: {type: boolean, default: false}}
      responses:
        "200":
          description: The report is null if the journal could not be flushed.
          content:
            application/json:
              schema:
                type: object
                required: [pid, pid_namespace, exit_status, report]
                properties:
                  pid: {type: integer}
                  pid_namespace: {type: integer, description: The inode of /proc/PID/ns/pid.}
                  exit_status: {type: integer}
                  report: {anyOf: [{$ref: "#/components/schemas/Report"}, {type: "null"}]}
        default: {$ref: "#/components/responses/Error"}

  /v1/backup:
    post:
      operationId: backup
      summary: Copy a SQLite journal to a new file
      x-access: admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              additionalProperties: false
              properties: {path: {type: string, pattern: ^/}}
      responses:
        "200":
          description: The copy is on disk.
          content:
            application/json:
              schema:
                type: object
                required: [path, bytes]
                properties: {path: {type: string}, bytes: {type: integer}}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: metrics
      summary: Metrics, in Prometheus's text format
      x-access: metrics
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}

  /healthz:
    get:
      operationId: healthz
      summary: 200 while the dispatcher turns
      x-access: public
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}

  /readyz:
    get:
      operationId: readyz
      summary: 200 while the daemon is running and can write its journal
      x-access: public
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: From `qdaemon token`. Not used on the socket.}

  parameters:
    Id: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    Queue: {name: name, in: path, required: true, schema: {type: string}}
    ByState: {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
    ByQueue: {name: queue, in: query, schema: {type: string}}
    ByTask: {name: task, in: query, schema: {type: string}}
    ByKey: {name: key, in: query, schema: {type: string}, description: Matches `key` or `unique`.}
    ByTag: {name: tag, in: query, schema: {$ref: "#/components/schemas/Label"}}
    ByParent: {name: parent, in: query, schema: {$ref: "#/components/schemas/Id"}}
    BySchedule: {name: schedule, in: query, schema: {$ref: "#/components/schemas/Label"}}
    BySince: {name: since, in: query, schema: {$ref: "#/components/schemas/TimeOrAgo"}}
    ByUntil: {name: until, in: query, schema: {$ref: "#/components/schemas/TimeOrAgo"}}
    ByError: {name: error, in: query, schema: {$ref: "#/components/schemas/CodeOrClass"}}
    ByWords: {name: q, in: query, schema: {$ref: "#/components/schemas/Words"}}
    Within:
      name: within
      in: query
      description: How long to search; 1 second by default, and 10 at most.
      schema: {$ref: "#/components/schemas/Duration"}
    Schedule:
      name: name
      in: path
      required: true
      description: A schedule's id, or the name of one of the caller's own.
      schema: {type: string}
    Known:
      name: known
      in: query
      description: Refuse a task that the daemon does not have, instead of letting its job wait.
      schema: {type: boolean, default: false}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: For a day, the same request gets the first answer, and another body a 409.
      schema: {$ref: "#/components/schemas/Label"}

  requestBodies:
    Filter:
      required: true
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            anyOf: [{required: [state]}, {required: [queue]}, {required: [task]}, {required: [key]},
                    {required: [tag]}, {required: [parent]}, {required: [schedule]},
                    {required: [since]}, {required: [until]}, {required: [error]}, {required: [q]}]
            properties:
              state: {$ref: "#/components/schemas/State"}
              queue: {type: string}
              task: {type: string}
              key: {type: string, description: Matches `key` or `unique`.}
              parent: {$ref: "#/components/schemas/Id"}
              tag: {$ref: "#/components/schemas/Label"}
              schedule: {$ref: "#/components/schemas/Label"}
              since: {$ref: "#/components/schemas/TimeOrAgo"}
              until: {$ref: "#/components/schemas/TimeOrAgo"}
              error: {$ref: "#/components/schemas/CodeOrClass"}
              q: {$ref: "#/components/schemas/Words"}
              before: {$ref: "#/components/schemas/Id", description: Only jobs with a lower id.}
              dry_run: {type: boolean, default: false}
              dependents: {$ref: "#/components/schemas/Dependents"}

  responses:
    Job:
      description: The job in full.
      content: {application/json: {schema: {$ref: "#/components/schemas/JobInFull"}}}
    Changed:
      description: How many jobs were changed, or would be, with the first 1,000 ids.
      content:
        application/json:
          schema:
            type: object
            required: [count, ids, dry_run]
            properties:
              count: {type: integer}
              ids: {$ref: "#/components/schemas/Ids"}
              dry_run: {type: boolean}
              unknown_outcome:
                description: From a retry. Those of its jobs that had failed with this code.
                type: object
                required: [count, ids]
                properties: {count: {type: integer}, ids: {$ref: "#/components/schemas/Ids"}}
    Paused:
      description: Stored.
      content:
        application/json:
          schema:
            type: object
            required: [queue, paused]
            properties: {queue: {type: string}, paused: {type: boolean}}
    Lifecycle:
      description: The daemon's new state.
      content:
        application/json:
          schema:
            type: object
            required: [state]
            properties: {state: {$ref: "#/components/schemas/Lifecycle"}}
    Text:
      description: Plain text.
      content: {text/plain: {schema: {type: string}}}
    Error:
      description: Any status from 400 up.
      headers:
        Retry-After: {description: With 429 and 503., schema: {type: integer}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Id: {type: integer, format: int64, minimum: 1}
    Ids: {type: array, items: {$ref: "#/components/schemas/Id"}}
    Strings: {type: array, items: {type: string}}
    Label: {type: string, minLength: 1, maxLength: 255}
    Time: {type: string, format: date-time}
    TimeOrNull: {type: [string, "null"], format: date-time}
    Duration: {type: [number, string], minimum: 0, examples: [90, 90s, 1h30m]}
    TimeOrAgo:
      description: Compared with `created_at`. `since` includes the time, and `until` does not.
      type: string
      examples: ["2030-01-31T09:00:00Z", 15m]
    CodeOrClass: {type: string, description: Of a job's last error., examples: [timeout, KeyError]}
    Words: {type: string, maxLength: 255, description: Each must be in the arguments or the error.}
    Tags: {type: array, maxItems: 10, items: {$ref: "#/components/schemas/Label"}}
    Exact: {type: boolean, description: "If false, there are at least `count`."}
    Series: {type: array, minItems: 60, maxItems: 60, items: {type: integer}}
    Dependents:
      description: Only for a retry. Also queue the jobs that failed because of these, and theirs.
      type: boolean
      default: false
    State: {enum: [queued, running, succeeded, failed, cancelled]}
    Lifecycle: {enum: [starting, running, quiet, draining, flushing, stopped]}

    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            message: {type: string}
            code:
              type: string
              x-extensible-enum:
                [invalid, unknown_queue, unknown_task, unknown_dependency, unauthorized, forbidden,
                 not_found, method_not_allowed, idempotency_conflict, event_conflict, wrong_state,
                 other_host, too_many_schedules, reload_failed,
                 upgrade_failed, backup_failed, too_large, backlog_full, internal, busy, stopping,
                 journal_unavailable]

    Headers:
      description: The names and values may have 8 KiB in all.
      type: object
      additionalProperties: {type: string}

    Schedule:
      type: object
      required: [id, name, source, owner, task, cron, timezone, overlap, jitter, enabled, status,
                 next_at, last_success_at, last_run, current_run, missed, missed_in_a_row, problem]
      properties:
        id: {type: string, description: "Its name, with `@` and its owner if a client stored it."}
        name: {type: string}
        source: {enum: [settings, code, api]}
        owner: {type: [integer, "null"]}
        token: {type: [string, "null"], description: "The name of the owner, if that is a token."}
        task: {type: string}
        cron: {type: string}
        timezone: {type: [string, "null"]}
        overlap: {type: boolean}
        jitter: {type: number}
        enabled: {type: boolean}
        status: {$ref: "#/components/schemas/ScheduleStatus"}
        next_at: {$ref: "#/components/schemas/TimeOrNull"}
        last_success_at: {$ref: "#/components/schemas/TimeOrNull"}
        last_run:
          description: The job that ended last.
          type: [object, "null"]
          required: [id, state, finished_at, error]
          properties:
            id: {$ref: "#/components/schemas/Id"}
            state: {$ref: "#/components/schemas/State"}
            finished_at: {$ref: "#/components/schemas/Time"}
            error: {$ref: "#/components/schemas/Problem"}
        current_run:
          description: The oldest job that has not ended.
          type: [object, "null"]
          required: [id, state, due_at, started_at]
          properties:
            id: {$ref: "#/components/schemas/Id"}
            state: {$ref: "#/components/schemas/State"}
            due_at: {$ref: "#/components/schemas/Time"}
            started_at: {$ref: "#/components/schemas/TimeOrNull"}
        missed:
          description: The ticks that made no job, by the reason.
          type: object
          required: [overlap, late, refused]
          properties: {overlap: {type: integer}, late: {type: integer}, refused: {type: integer}}
        missed_in_a_row: {type: integer, description: Skipped or refused since its last job.}
        problem: {type: [string, "null"], description: Why its last tick was refused.}
        args: {type: array, description: This and the rest are only in the answer to a GET of one.}
        kwargs: {type: object}
        options: {type: object}
        runs: {type: array, items: {$ref: "#/components/schemas/Job"}}

    ScheduleStatus:
      type: string
      x-extensible-enum: [disabled, failing, skipped, running, queued, ok, cancelled, not_yet_due]

    Triggered:
      type: object
      required: [job, existing]
      properties:
        job: {$ref: "#/components/schemas/Id"}
        existing: {type: boolean}

    NewJob:
      description: A task or an ad-hoc command, with options. A key that is null counts as absent.
      type: object
      additionalProperties: false
      oneOf: [{required: [task]}, {required: [command]}]
      properties:
        task: {type: string}
        args: {type: array}
        kwargs: {type: object}
        command: {type: array, minItems: 1, items: {type: string}, description: For admins.}
        queue: {type: string}
        priority: {type: integer, format: int32}
        delay: {$ref: "#/components/schemas/Duration"}
        start_at: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Duration"}
        unique: {$ref: "#/components/schemas/Label"}
        debounce: {$ref: "#/components/schemas/Duration"}
        redact: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Label"}}
        on_failure: {anyOf: [{type: string}, {const: false}]}
        key: {$ref: "#/components/schemas/Label"}
        headers: {$ref: "#/components/schemas/Headers"}
        tags: {$ref: "#/components/schemas/Tags"}
        after: {$ref: "#/components/schemas/Ids", maxItems: 1000}
        retries: {type: integer, minimum: 0, maximum: 1000000}
        backoff: {$ref: "#/components/schemas/Duration"}
        timeout: {$ref: "#/components/schemas/Duration"}
        rerun: {type: boolean}
        concurrency: {type: integer, minimum: 1, maximum: 1000000}
        rate: {type: string, examples: [10/s, 100/15m]}
        max_crashes: {type: integer, minimum: 1, maximum: 100}
        typed:
          description: The arguments to convert by the task's annotations, or true for all.
          type: [boolean, array]
          maxItems: 100
          items: {type: [integer, string]}

    Job:
      description: Every field that a job can have. Those that are required are in every answer.
      type: object
      required: [id, task, queue, state, priority, unique, key, error, failures, interruptions,
                 crashes, created_at, due_at, expires_at, started_at, finished_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        task: {type: string, description: "`(command)` for an ad-hoc command."}
        queue: {type: string}
        state: {$ref: "#/components/schemas/State"}
        priority: {type: integer}
        unique: {type: [string, "null"]}
        key: {type: [string, "null"]}
        owner: {type: integer, description: "The submitter's uid, or a negative number for a token."}
        token: {type: [string, "null"], description: The name of the token that owns the job.}
        node: {type: [integer, "null"]}
        parent: {type: [integer, "null"], description: The workflow that spawned it.}
        schedule: {type: [string, "null"], description: The schedule that made it.}
        tags: {$ref: "#/components/schemas/Tags"}
        rerun: {type: boolean}
        kind: {enum: [thread, process, async, command], description: Only in the status.}
        step_at:
          $ref: "#/components/schemas/TimeOrNull"
          description: Only in the status. When its last step was recorded.
        waiting:
          description: Why a queued job is not running.
          type: [object, "null"]
          required: [code, message]
          properties:
            message: {type: string}
            code:
              type: string
              x-extensible-enum:
                [delay, retry, after, previous, task, inbox, limit, rate, children, event, timer,
                 paused, no_queue, not_running,
                 workers]
        result: {description: Any JSON.}
        result_typed:
          const: true
          description: Present if the task's return annotation says how to read the result.
        error: {$ref: "#/components/schemas/Problem"}
        failures: {type: integer}
        interruptions: {type: integer}
        crashes: {type: integer}
        created_at: {$ref: "#/components/schemas/Time"}
        due_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/TimeOrNull"}
        started_at: {$ref: "#/components/schemas/TimeOrNull"}
        finished_at: {$ref: "#/components/schemas/TimeOrNull"}
        saved_at: {$ref: "#/components/schemas/TimeOrNull"}
        progress:
          type: [object, "null"]
          required: [done, total, remaining_seconds]
          properties:
            done: {type: number}
            total: {type: [number, "null"]}
            remaining_seconds: {type: [number, "null"]}
        command: {type: [array, "null"], items: {type: string}}
        args: {type: array}
        kwargs: {type: object}
        headers: {$ref: "#/components/schemas/Headers"}
        options: {type: object, description: Those that the submission set.}
        saved: {description: The last checkpoint.}
        workflow:
          description: Null if the job has no records.
          type: [object, "null"]
          required: [records, omitted, waits_for]
          properties:
            records: {type: array, maxItems: 200, items: {$ref: "#/components/schemas/Record"}}
            omitted: {type: integer}
            waits_for: {anyOf: [{$ref: "#/components/schemas/Record"}, {type: "null"}]}
        history:
          description: The last 100 runs, oldest first.
          type: array
          items:
            type: object
            required: [attempt, outcome, started_at, finished_at, error]
            properties:
              attempt: {type: integer}
              outcome:
                type: string
                x-extensible-enum:
                  [succeeded, failed, deferred, yielded, parked, interrupted, crashed, cancelled]
              started_at: {$ref: "#/components/schemas/Time"}
              finished_at: {$ref: "#/components/schemas/Time"}
              error: {$ref: "#/components/schemas/Problem"}

    Record:
      description: A spawn has the counts and lists, a wait `until` and `outcome`, an event `outcome`.
      type: object
      required: [kind, name, started_at, finished_at]
      properties:
        kind: {type: string, x-extensible-enum: [step, spawn, join, delay, receive, event]}
        name: {$ref: "#/components/schemas/Label"}
        started_at: {$ref: "#/components/schemas/Time"}
        finished_at: {$ref: "#/components/schemas/TimeOrNull"}
        until: {$ref: "#/components/schemas/TimeOrNull"}
        outcome: {enum: [met, timed_out, received, late, null]}
        children: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer, description: Cancelled children count too.}
        first_failed:
          type: array
          maxItems: 5
          items:
            type: object
            required: [id, task, state, error]
            properties:
              id: {$ref: "#/components/schemas/Id"}
              task: {type: string}
              state: {$ref: "#/components/schemas/State"}
              error: {$ref: "#/components/schemas/Problem"}
        workflows:
          $ref: "#/components/schemas/Ids"
          maxItems: 3
          description: The first children that have records of their own, and have not succeeded.

    JobSummary:
      allOf:
        - $ref: "#/components/schemas/Job"
        - required: [owner, token, node, parent, schedule, tags, rerun, waiting, saved_at, progress, command]

    JobInFull:
      allOf:
        - $ref: "#/components/schemas/JobSummary"
        - required: [result, args, kwargs, options, saved, workflow, history]

    Problem:
      type: [object, "null"]
      required: [code, message]
      properties:
        message: {type: string}
        traceback: {type: string}
        exit_status: {type: integer}
        code:
          type: string
          x-extensible-enum:
            [exception, exit_status, cannot_start, bad_result, invalid, retry, timeout, cancelled,
             expired, dependency_failed, unknown_outcome, crashed, undelivered, duplicate, unknown_dependency,
             internal, workflow, not_found, memory]

    Counts:
      type: object
      required: [queued, running, succeeded, failed, cancelled]
      properties:
        queued: {type: integer}
        running: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        cancelled: {type: integer}

    Status:
      type: object
      required: [state, pid, version, started_at, workers, journal, jobs, queues, unknown_tasks,
                 nodes, running, schedules, shutdown, drain]
      properties:
        state: {$ref: "#/components/schemas/Lifecycle"}
        pid: {type: integer}
        version: {type: string}
        unit: {type: [string, "null"], description: The systemd service that the daemon is.}
        started_at: {$ref: "#/components/schemas/Time"}
        workers: {type: integer}
        journal:
          type: object
          required: [kind, writable]
          properties: {kind: {enum: [sqlite, postgres]}, writable: {type: boolean}}
        jobs: {$ref: "#/components/schemas/Counts"}
        queues:
          type: object
          additionalProperties:
            type: object
            required: [workers, busy, isolation, paused, oldest_queued_seconds, jobs]
            properties:
              workers: {type: integer}
              busy: {type: integer}
              isolation: {enum: [thread, process, async, null]}
              paused: {type: boolean}
              oldest_queued_seconds: {type: number}
              jobs: {$ref: "#/components/schemas/Counts"}
        unknown_tasks: {$ref: "#/components/schemas/Strings"}
        nodes:
          type: array
          items:
            type: object
            required: [id, host, pid, state, version, release, started_at, local, jobs]
            properties:
              id: {type: integer}
              host: {type: string}
              pid: {type: integer}
              state: {enum: [running, lingering, stopping]}
              version: {type: string}
              release: {type: [string, "null"]}
              started_at: {$ref: "#/components/schemas/Time"}
              local: {type: boolean}
              jobs: {$ref: "#/components/schemas/Ids"}
        running:
          type: array
          items: {allOf: [{$ref: "#/components/schemas/JobSummary"}, {required: [kind, step_at]}]}
        schedules:
          type: object
          additionalProperties:
            type: object
            required: [status, next_at, last_success_at]
            properties:
              status: {$ref: "#/components/schemas/ScheduleStatus"}
              next_at: {$ref: "#/components/schemas/TimeOrNull"}
              last_success_at: {$ref: "#/components/schemas/TimeOrNull"}
        shutdown:
          type: object
          required: [deadline, kill_grace, linger]
          properties: {deadline: {type: number}, kill_grace: {type: number}, linger: {type: number}}
        drain: {$ref: "#/components/schemas/DrainOrNull"}

    DrainOrNull:
      type: [object, "null"]
      required: [elapsed_seconds, remaining_seconds, jobs_at_start, remaining_jobs, patient]
      properties:
        elapsed_seconds: {type: number}
        remaining_seconds: {type: number}
        jobs_at_start: {type: integer}
        remaining_jobs: {type: integer}
        patient: {type: boolean}

    PartialStatus:
      type: object
      required: [state, pid, version, started_at, journal_error, busy, running, drain]
      properties:
        state: {$ref: "#/components/schemas/Lifecycle"}
        pid: {type: integer}
        version: {type: string}
        started_at: {$ref: "#/components/schemas/Time"}
        journal_error: {type: string}
        busy: {type: integer}
        running:
          type: array
          items:
            type: object
            required: [id, task, queue]
            properties: {id: {type: integer}, task: {type: string}, queue: {type: string}}
        drain: {$ref: "#/components/schemas/DrainOrNull"}

    Report:
      type: object
      required: [outcome, cause, pid, started_at, duration, deadline, phases, jobs, interrupted]
      properties:
        outcome:
          type: string
          x-extensible-enum: [clean, deadline, forced, upgrade, killed, crash]
        cause: {type: string}
        pid: {type: integer}
        started_at: {$ref: "#/components/schemas/Time"}
        duration: {type: [number, "null"]}
        deadline: {type: [number, "null"]}
        phases:
          type: object
          properties: {drain: {type: number}, cut_off: {type: number}, flush: {type: number}}
        jobs:
          type: object
          required: [finished, yielded, interrupted]
          properties:
            finished: {type: integer}
            yielded: {type: integer}
            interrupted: {type: integer}
        interrupted:
          type: array
          maxItems: 100
          items:
            type: object
            required: [id, task]
            properties:
              id: {$ref: "#/components/schemas/Id"}
              task: {type: string}
              program: {type: string, description: What an ad-hoc command ran.}
