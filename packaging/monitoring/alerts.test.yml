# promtool test rules alerts.test.yml
# In each test, only the instance "bad" may fire. The others are near misses.
rule_files:
  - alerts.yml
evaluation_interval: 1m

tests:
  - name: a cut-off is seen across the gap of a restart, and for an hour
    interval: 1m
    input_series:
      - series: qdaemon_shutdowns_total{job="qdaemon", instance="bad", outcome="deadline"}
        values: 0x4 stale _ 1x70
      - series: qdaemon_shutdowns_total{job="qdaemon", instance="long ago", outcome="deadline"}
        values: 3x4 stale _ 3x70
      - series: qdaemon_shutdowns_total{job="qdaemon", instance="clean", outcome="clean"}
        values: 0x4 stale _ 1x70
      - series: qdaemon_shutdowns_total{job="node", instance="textfile", outcome="deadline"}
        values: 0x6 1x70
    alert_rule_test:
      - alertname: QdaemonStopCutOff
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, outcome: deadline}
            exp_annotations:
              summary: A stop of bad cut jobs off.
              description: "`qdaemon shutdowns` names them. Give them checkpoints or a longer deadline."
      - {alertname: QdaemonStopCutOff, eval_time: 70m}
      - {alertname: QdaemonCrashed, eval_time: 8m}

  - name: a crash
    interval: 1m
    input_series:
      - series: qdaemon_shutdowns_total{job="qdaemon", instance="bad", outcome="crash"}
        values: 0x4 1x4
      - series: qdaemon_shutdowns_total{job="qdaemon", instance="upgraded", outcome="upgrade"}
        values: 0x4 1x4
    alert_rule_test:
      - {alertname: QdaemonCrashed, eval_time: 4m}
      - alertname: QdaemonCrashed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: qdaemon, instance: bad, outcome: crash}
            exp_annotations:
              summary: bad died (crash) and was started again.
              description: Read its log, and docs/exit-137.md if it was killed.

  - name: a drain in the last fifth of its deadline
    interval: 1m
    input_series:
      - series: qdaemon_drain_remaining_jobs{job="qdaemon", instance="bad"}
        values: 2x9
      - series: qdaemon_drain_remaining_seconds{job="qdaemon", instance="bad"}
        values: 600-60x9
      - series: qdaemon_shutdown_deadline_seconds{job="qdaemon", instance="bad"}
        values: 600x9
      - series: qdaemon_drain_remaining_jobs{job="qdaemon", instance="running"}
        values: 0x9
      - series: qdaemon_drain_remaining_seconds{job="qdaemon", instance="running"}
        values: 0x9
      - series: qdaemon_shutdown_deadline_seconds{job="qdaemon", instance="running"}
        values: 600x9
    alert_rule_test:
      - {alertname: QdaemonDrainNearDeadline, eval_time: 8m}
      - alertname: QdaemonDrainNearDeadline
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad}
            exp_annotations:
              summary: bad is about to cut off 2 job(s).
              description: "`qdaemon status` names them."

  - name: a drain that only just made it
    interval: 1m
    input_series:
      - series: qdaemon_last_shutdown_duration_seconds{job="qdaemon", instance="bad"}
        values: 5 3000 21 21 21x70
      - series: qdaemon_last_shutdown_jobs{job="qdaemon", instance="bad", fate="interrupted"}
        values: 0 0 1 0 0x70
      - series: qdaemon_last_shutdown_timestamp_seconds{job="qdaemon", instance="bad"}
        values: 0 60 120 180 180x70
      - series: qdaemon_shutdown_deadline_seconds{job="qdaemon", instance="bad"}
        values: 25x74
    alert_rule_test:
      - {alertname: QdaemonLastDrainNearDeadline, eval_time: 0m} # Quick.
      - {alertname: QdaemonLastDrainNearDeadline, eval_time: 1m} # Patient.
      - {alertname: QdaemonLastDrainNearDeadline, eval_time: 2m} # Cut off, which has its own alert.
      - alertname: QdaemonLastDrainNearDeadline
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: info, job: qdaemon, instance: bad}
            exp_annotations:
              summary: The last stop of bad took 84% of its deadline.
              description: Raise shutdown.deadline before a stop has to cut jobs off.
      - {alertname: QdaemonLastDrainNearDeadline, eval_time: 70m}

  - name: down for longer than a restart
    interval: 1m
    input_series:
      - series: up{job="qdaemon", instance="bad"}
        values: 0x5
      - series: up{job="qdaemon", instance="restarting"}
        values: 1x3 0 0
    alert_rule_test:
      - alertname: QdaemonDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: qdaemon, instance: bad}
            exp_annotations:
              summary: bad does not answer.
              description: Read its log. After exit status 78 or 75, systemd does not start it again.

  - name: an unwritable journal, until it recovers
    interval: 1m
    input_series:
      - series: qdaemon_journal_writable{job="qdaemon", instance="bad"}
        values: 1 0 0 1
      - series: qdaemon_journal_writable{job="node", instance="textfile"}
        values: 0x3
    alert_rule_test:
      - alertname: QdaemonJournalUnwritable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: qdaemon, instance: bad}
            exp_annotations:
              summary: bad cannot write its journal, and neither takes nor starts jobs.
              description: Free disk space or bring the database back. It then recovers by itself.
      - {alertname: QdaemonJournalUnwritable, eval_time: 3m}

  - name: a failed reload that nobody has put right
    interval: 1m
    input_series:
      - series: qdaemon_last_reload_successful{job="qdaemon", instance="bad"}
        values: 0x5
      - series: qdaemon_last_reload_successful{job="qdaemon", instance="corrected"}
        values: 0x4 1
    alert_rule_test:
      - alertname: QdaemonReloadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad}
            exp_annotations:
              summary: bad refused its settings, and may not start with them.
              description: "`qdaemon reload` prints the cause."

  - name: old jobs, except in a paused queue
    interval: 1m
    input_series:
      - series: qdaemon_oldest_queued_job_age_seconds{job="qdaemon", instance="bad", queue="mail"}
        values: 0+60x21
      - series: qdaemon_queue_paused{job="qdaemon", instance="bad", queue="mail"}
        values: 0x21
      - series: qdaemon_oldest_queued_job_age_seconds{job="qdaemon", instance="bad", queue="held"}
        values: 0+60x21
      - series: qdaemon_queue_paused{job="qdaemon", instance="bad", queue="held"}
        values: 1x21
    alert_rule_test:
      - {alertname: QdaemonOldJobs, eval_time: 20m}
      - alertname: QdaemonOldJobs
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, queue: mail}
            exp_annotations:
              summary: A job in mail on bad has waited 21m 0s.
              description: "`qdaemon jobs --state queued` lists them, and `qdaemon show` says why."

  - name: a job that stays overdue
    interval: 1m
    input_series:
      - series: qdaemon_jobs_overdue{job="qdaemon", instance="bad", queue="mail"}
        values: 1x15
      - series: qdaemon_jobs_overdue{job="qdaemon", instance="slow to notice", queue="mail"}
        values: 0x9 1x5
    alert_rule_test:
      - alertname: QdaemonJobsOverdue
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, queue: mail}
            exp_annotations:
              summary: Jobs in mail on bad ignore a timeout or a cancel.
              description: A thread cannot be killed. Restart, and give the queue isolation = "process".

  - name: a failed upgrade, until one works
    interval: 1m
    input_series:
      - series: qdaemon_upgrade_failures_total{job="qdaemon", instance="bad"}
        values: 1x5 0
      - series: qdaemon_upgrade_failures_total{job="qdaemon", instance="corrected"}
        values: 1x3 0x2
    alert_rule_test:
      - alertname: QdaemonUpgradeFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad}
            exp_annotations:
              summary: An upgrade of bad failed, and the old code is still running.
              description: Its log has the cause. A restart would load the same new code, so fix that or put the old back.
      - {alertname: QdaemonUpgradeFailed, eval_time: 6m}

  - name: a schedule that fails, until it succeeds
    interval: 1m
    input_series:
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="nightly"}
        values: 1x20
      - series: qdaemon_schedule_last_outcome{job="qdaemon", instance="bad", schedule="nightly", outcome="failed"}
        values: 0 1 0
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="disabled", schedule="nightly"}
        values: 0x2
      - series: qdaemon_schedule_last_outcome{job="qdaemon", instance="disabled", schedule="nightly", outcome="failed"}
        values: 1x2
    alert_rule_test:
      - {alertname: QdaemonScheduleFailing, eval_time: 0m}
      - alertname: QdaemonScheduleFailing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: nightly, outcome: failed}
            exp_annotations:
              summary: The last job of the schedule nightly on bad failed.
              description: "`qdaemon schedules` says why. Once that is fixed, `qdaemon trigger` clears this."
      - {alertname: QdaemonScheduleFailing, eval_time: 2m}

  - name: a schedule's job that hangs, or never starts
    interval: 1m
    input_series:
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="skipping"}
        values: 1x20
      - series: qdaemon_schedule_unfinished_age_seconds{job="qdaemon", instance="bad", schedule="skipping"}
        values: 60+60x20
      - series: qdaemon_schedule_missed_ticks_in_a_row{job="qdaemon", instance="bad", schedule="skipping"}
        values: 1+1x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="overlapping"}
        values: 1x20
      - series: qdaemon_schedule_unfinished_age_seconds{job="qdaemon", instance="bad", schedule="overlapping"}
        values: 360+60x20
      - series: qdaemon_schedule_overrun_seconds{job="qdaemon", instance="bad", schedule="overlapping"}
        values: 60+60x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="weekly"}
        values: 1x20
      - series: qdaemon_schedule_unfinished_age_seconds{job="qdaemon", instance="bad", schedule="weekly"}
        values: 90000+60x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="slow at times", schedule="overlapping"}
        values: 1x20
      - series: qdaemon_schedule_overrun_seconds{job="qdaemon", instance="slow at times", schedule="overlapping"}
        values: 60+60x9 0 60+60x9
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="waiting"}
        values: 1x20
      - series: qdaemon_schedule_unfinished_age_seconds{job="qdaemon", instance="bad", schedule="waiting"}
        values: 3700+60x20
      - series: qdaemon_schedule_status{job="qdaemon", instance="bad", schedule="waiting", status="queued"}
        values: 1x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="long but on time", schedule="backup"}
        values: 1x20
      - series: qdaemon_schedule_unfinished_age_seconds{job="qdaemon", instance="long but on time", schedule="backup"}
        values: 7200+60x20
      - series: qdaemon_schedule_missed_ticks_in_a_row{job="qdaemon", instance="long but on time", schedule="backup"}
        values: 0x20
      - series: qdaemon_schedule_status{job="qdaemon", instance="long but on time", schedule="backup", status="queued"}
        values: 0x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="ended late", schedule="backup"}
        values: 1x20
      - series: qdaemon_schedule_unfinished_age_seconds{job="qdaemon", instance="ended late", schedule="backup"}
        values: 0x20
      - series: qdaemon_schedule_missed_ticks_in_a_row{job="qdaemon", instance="ended late", schedule="backup"}
        values: 1x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="disabled", schedule="backup"}
        values: 0x20
      - series: qdaemon_schedule_unfinished_age_seconds{job="qdaemon", instance="disabled", schedule="backup"}
        values: 90000+60x20
    alert_rule_test:
      - {alertname: QdaemonScheduleStuck, eval_time: 14m}
      - alertname: QdaemonScheduleStuck
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: skipping}
            exp_annotations:
              summary: A job of the schedule skipping on bad hangs, or has not started.
              description: "`qdaemon schedules` names it, and `qdaemon show` says what it waits for."
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: overlapping}
            exp_annotations:
              summary: A job of the schedule overlapping on bad hangs, or has not started.
              description: "`qdaemon schedules` names it, and `qdaemon show` says what it waits for."
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: weekly}
            exp_annotations:
              summary: A job of the schedule weekly on bad hangs, or has not started.
              description: "`qdaemon schedules` names it, and `qdaemon show` says what it waits for."
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: waiting}
            exp_annotations:
              summary: A job of the schedule waiting on bad hangs, or has not started.
              description: "`qdaemon schedules` names it, and `qdaemon show` says what it waits for."

  - name: a schedule that was due and has not run
    interval: 1m
    input_series:
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="expired"}
        values: 1x20
      - series: qdaemon_schedule_last_outcome{job="qdaemon", instance="bad", schedule="expired", outcome="cancelled"}
        values: 1x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="refused"}
        values: 1x20
      - series: qdaemon_schedule_status{job="qdaemon", instance="bad", schedule="refused", status="failing"}
        values: 1x20
      - series: qdaemon_schedule_last_outcome{job="qdaemon", instance="bad", schedule="refused", outcome="failed"}
        values: 0x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="bad", schedule="untaken"}
        values: 1x20
      - series: qdaemon_schedule_next_due_timestamp_seconds{job="qdaemon", instance="bad", schedule="untaken"}
        values: 30x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="failed", schedule="nightly"}
        values: 1x20
      - series: qdaemon_schedule_status{job="qdaemon", instance="failed", schedule="nightly", status="failing"}
        values: 1x20
      - series: qdaemon_schedule_last_outcome{job="qdaemon", instance="failed", schedule="nightly", outcome="failed"}
        values: 1x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="not yet due", schedule="yearly"}
        values: 1x20
      - series: qdaemon_schedule_next_due_timestamp_seconds{job="qdaemon", instance="not yet due", schedule="yearly"}
        values: 9000000x20
      - series: qdaemon_schedule_last_outcome{job="qdaemon", instance="not yet due", schedule="yearly", outcome="cancelled"}
        values: 0x20
      - series: qdaemon_schedule_status{job="qdaemon", instance="not yet due", schedule="yearly", status="failing"}
        values: 0x20
      - series: qdaemon_schedule_enabled{job="qdaemon", instance="disabled", schedule="nightly"}
        values: 0x20
      - series: qdaemon_schedule_next_due_timestamp_seconds{job="qdaemon", instance="disabled", schedule="nightly"}
        values: 0x20
    alert_rule_test:
      - alertname: QdaemonScheduleNotRunning
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: expired}
            exp_annotations:
              summary: The schedule expired on bad was due, and has not run.
              description: "`qdaemon schedules` says what became of its last tick."
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: refused}
            exp_annotations:
              summary: The schedule refused on bad was due, and has not run.
              description: "`qdaemon schedules` says what became of its last tick."
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, schedule: untaken}
            exp_annotations:
              summary: The schedule untaken on bad was due, and has not run.
              description: "`qdaemon schedules` says what became of its last tick."

  - name: a task that has begun to fail
    interval: 1m
    input_series:
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="mail", outcome="succeeded"}
        values: 0+30x60
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="mail", outcome="failed"}
        values: 0x10 10+10x49
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="rare", outcome="succeeded"}
        values: 0x60
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="rare", outcome="failed"}
        values: 0x30 1x29
      - series: qdaemon_task_runs_total{job="qdaemon", instance="seldom", task="mail", outcome="succeeded"}
        values: 0+100x60
      - series: qdaemon_task_runs_total{job="qdaemon", instance="seldom", task="mail", outcome="failed"}
        values: 0+1x60
      - series: qdaemon_task_runs_total{job="qdaemon", instance="scheduled", task="dump", schedule="nightly", outcome="failed"}
        values: 0+1x60
      - series: qdaemon_task_runs_total{job="qdaemon", instance="notices", task="(notice)", outcome="failed"}
        values: 0+1x60
    alert_rule_test:
      - {alertname: QdaemonTaskFailing, eval_time: 10m}
      - alertname: QdaemonTaskFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, task: mail}
            exp_annotations:
              summary: 25% of the jobs of mail on bad fail.
              description: "`qdaemon jobs --state failed` lists them, or `--state cancelled` if they expired."
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, task: rare}
            exp_annotations:
              summary: 100% of the jobs of rare on bad fail.
              description: "`qdaemon jobs --state failed` lists them, or `--state cancelled` if they expired."

  - name: a task whose jobs end without a run
    interval: 1m
    input_series:
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="late", outcome="succeeded"}
        values: 0+2x40
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="late", outcome="failed"}
        values: 0+1x40
      - series: qdaemon_task_unrun_jobs_total{job="qdaemon", instance="bad", task="late", reason="expired"}
        values: 0+1x40
      - series: qdaemon_task_unrun_jobs_total{job="qdaemon", instance="bad", task="second", reason="failed"}
        values: 0x30 1x9
      - series: qdaemon_task_runs_total{job="qdaemon", instance="seldom", task="late", outcome="succeeded"}
        values: 0+100x40
      - series: qdaemon_task_unrun_jobs_total{job="qdaemon", instance="seldom", task="late", reason="expired"}
        values: 0+1x40
      - series: qdaemon_task_unrun_jobs_total{job="qdaemon", instance="scheduled", task="dump", schedule="nightly", reason="expired"}
        values: 0+1x40
    alert_rule_test:
      - alertname: QdaemonTaskFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, task: late}
            exp_annotations:
              summary: 50% of the jobs of late on bad fail.
              description: "`qdaemon jobs --state failed` lists them, or `--state cancelled` if they expired."
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, task: second}
            exp_annotations:
              summary: 100% of the jobs of second on bad fail.
              description: "`qdaemon jobs --state failed` lists them, or `--state cancelled` if they expired."

  - name: notices that are tried again and again
    interval: 1m
    input_series:
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="(notice)", outcome="retried"}
        values: 0 2 4 5 6x5
      - series: qdaemon_task_runs_total{job="qdaemon", instance="one hiccup", task="(notice)", outcome="retried"}
        values: 0 1x8
      - series: qdaemon_task_runs_total{job="qdaemon", instance="other task", task="mail", outcome="retried"}
        values: 0+9x8
    alert_rule_test:
      - alertname: QdaemonNoticesFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, task: (notice)}
            exp_annotations:
              summary: bad cannot deliver its notices of failures.
              description: Its log says why, and `qdaemon check --notify` sends a trial.

  - name: a notice whose tries are now hours apart
    interval: 5m
    input_series:
      - series: qdaemon_task_runs_total{job="qdaemon", instance="bad", task="(notice)", outcome="retried"}
        values: 0 5 9x60
      - series: qdaemon_jobs{job="qdaemon", instance="bad", queue="(notices)", state="queued"}
        values: 0 1x61
      - series: qdaemon_task_runs_total{job="qdaemon", instance="mended", task="(notice)", outcome="retried"}
        values: 0 5 9x60
      - series: qdaemon_jobs{job="qdaemon", instance="mended", queue="(notices)", state="queued"}
        values: 0 1 1 0x44 1x14
    alert_rule_test:
      - alertname: QdaemonNoticesFailing
        eval_time: 4h
        exp_alerts:
          - exp_labels: {severity: warning, job: qdaemon, instance: bad, task: (notice)}
            exp_annotations:
              summary: bad cannot deliver its notices of failures.
              description: Its log says why, and `qdaemon check --notify` sends a trial.
