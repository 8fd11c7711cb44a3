groups:
  - name: qdaemon-stops
    rules:
      - alert: QdaemonStopCutOff
        expr: increase(qdaemon_shutdowns_total{job="qdaemon", outcome=~"deadline|forced"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: A stop of {{ $labels.instance }} cut jobs off.
          description: "`qdaemon shutdowns` names them. Give them checkpoints or a longer deadline."

      - alert: QdaemonCrashed
        expr: increase(qdaemon_shutdowns_total{job="qdaemon", outcome=~"crash|killed"}[1h]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} died ({{ $labels.outcome }}) and was started again."
          description: Read its log, and docs/exit-137.md if it was killed.

      - alert: QdaemonDrainNearDeadline
        expr: |
          qdaemon_drain_remaining_jobs{job="qdaemon"} > 0
          and qdaemon_drain_remaining_seconds < 0.2 * qdaemon_shutdown_deadline_seconds
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is about to cut off {{ $value }} job(s)."
          description: "`qdaemon status` names them."

      # Most drains are over before a scrape sees them. Upgrades and patient stops may pass 1.
      - alert: QdaemonLastDrainNearDeadline
        expr: |
          qdaemon_last_shutdown_duration_seconds{job="qdaemon"} / qdaemon_shutdown_deadline_seconds
            > 0.8 <= 1
          and time() - qdaemon_last_shutdown_timestamp_seconds < 3600
          unless ignoring (fate) qdaemon_last_shutdown_jobs{fate="interrupted"} > 0
        labels:
          severity: info
        annotations:
          summary: The last stop of {{ $labels.instance }} took {{ $value | humanizePercentage }} of its deadline.
          description: Raise shutdown.deadline before a stop has to cut jobs off.

  - name: qdaemon-health
    rules:
      - alert: QdaemonDown
        expr: up{job="qdaemon"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          description: Read its log. After exit status 78 or 75, systemd does not start it again.

      - alert: QdaemonJournalUnwritable
        expr: qdaemon_journal_writable{job="qdaemon"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot write its journal, and neither takes nor starts jobs."
          description: Free disk space or bring the database back. It then recovers by itself.

      - alert: QdaemonReloadFailed
        expr: qdaemon_last_reload_successful{job="qdaemon"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused its settings, and may not start with them."
          description: "`qdaemon reload` prints the cause."

      # The count starts again with the next process, so this lasts until an upgrade or a restart works.
      - alert: QdaemonUpgradeFailed
        expr: qdaemon_upgrade_failures_total{job="qdaemon"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An upgrade of {{ $labels.instance }} failed, and the old code is still running.
          description: Its log has the cause. A restart would load the same new code, so fix that or put the old back.

      - alert: QdaemonOldJobs
        expr: |
          qdaemon_oldest_queued_job_age_seconds{job="qdaemon"} > 15 * 60
          unless qdaemon_queue_paused == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A job in {{ $labels.queue }} on {{ $labels.instance }} has waited {{ $value | humanizeDuration }}.
          description: "`qdaemon jobs --state queued` lists them, and `qdaemon show` says why."

      - alert: QdaemonJobsOverdue
        expr: qdaemon_jobs_overdue{job="qdaemon"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Jobs in {{ $labels.queue }} on {{ $labels.instance }} ignore a timeout or a cancel.
          description: A thread cannot be killed. Restart, and give the queue isolation = "process".

  - name: qdaemon-jobs
    rules:
      - alert: QdaemonScheduleFailing
        expr: |
          qdaemon_schedule_last_outcome{job="qdaemon", outcome="failed"} == 1
          and ignoring (outcome) qdaemon_schedule_enabled == 1
        labels:
          severity: warning
        annotations:
          summary: The last job of the schedule {{ $labels.schedule }} on {{ $labels.instance }} failed.
          description: "`qdaemon schedules` says why. Once that is fixed, `qdaemon trigger` clears this."

      - alert: QdaemonScheduleStuck
        expr: |
          (
            qdaemon_schedule_unfinished_age_seconds{job="qdaemon"} > 0
              and qdaemon_schedule_missed_ticks_in_a_row > 0
            or qdaemon_schedule_overrun_seconds{job="qdaemon"} > 0
            or qdaemon_schedule_unfinished_age_seconds{job="qdaemon"} > 86400
            or qdaemon_schedule_unfinished_age_seconds{job="qdaemon"} > 3600
              and ignoring (status) qdaemon_schedule_status{status="queued"} == 1
          )
          and qdaemon_schedule_enabled == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A job of the schedule {{ $labels.schedule }} on {{ $labels.instance }} hangs, or has not started.
          description: "`qdaemon schedules` names it, and `qdaemon show` says what it waits for."

      # Its last job expired or was cancelled, its last tick was refused, or no daemon takes its ticks.
      - alert: QdaemonScheduleNotRunning
        expr: |
          qdaemon_schedule_enabled{job="qdaemon"} == 1
          and ignoring (outcome, status) (
            qdaemon_schedule_last_outcome{outcome="cancelled"} == 1
            or qdaemon_schedule_status{status="failing"} == 1
              unless ignoring (outcome, status) qdaemon_schedule_last_outcome{outcome="failed"} == 1
            or time() - qdaemon_schedule_next_due_timestamp_seconds > 60
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The schedule {{ $labels.schedule }} on {{ $labels.instance }} was due, and has not run.
          description: "`qdaemon schedules` says what became of its last tick."

      # The jobs of declared schedules, and notices, have alerts of their own.
      - alert: QdaemonTaskFailing
        expr: |
          sum without (outcome, reason) (
            increase(qdaemon_task_runs_total{job="qdaemon", schedule="", task!="(notice)", outcome="failed"}[30m])
            or increase(qdaemon_task_unrun_jobs_total{job="qdaemon", schedule="", task!="(notice)"}[30m])
          )
          / sum without (outcome, reason) (
            increase(qdaemon_task_runs_total{outcome=~"succeeded|failed"}[30m])
            or increase(qdaemon_task_unrun_jobs_total[30m])
          )
          > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the jobs of {{ $labels.task }} on {{ $labels.instance }} fail."
          description: "`qdaemon jobs --state failed` lists them, or `--state cancelled` if they expired."

      # The tries soon come hours apart, so a notice that is still queued keeps this firing.
      - alert: QdaemonNoticesFailing
        expr: |
          sum without (outcome) (increase(
            qdaemon_task_runs_total{job="qdaemon", task="(notice)", outcome=~"retried|failed"}[1h]
          )) > 3
          or sum without (outcome) (increase(
            qdaemon_task_runs_total{job="qdaemon", task="(notice)", outcome=~"retried|failed"}[1d]
          )) > 3
            and ignoring (task, schedule, queue, state)
            min_over_time(qdaemon_jobs{queue="(notices)", state="queued"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot deliver its notices of failures."
          description: Its log says why, and `qdaemon check --notify` sends a trial.
