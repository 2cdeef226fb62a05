# Every API replica reports the same gauges, so they are aggregated with max(), never sum().
groups:
  - name: folioscope
    rules:
      - alert: FolioscopeDown
        expr: absent(up{job="folioscope"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No copy of the API gives metrics, so nothing watches for dead workers either.

      - alert: FolioscopeDependencyDown
        expr: min by (check) (folioscope_ready{check!="workers"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The check {{ $labels.check }} fails. /readyz says why."

      - alert: FolioscopeNoWorker
        expr: max by (queue) (folioscope_worker_slots) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No live worker serves the queue {{ $labels.queue }}."

      - alert: FolioscopeDiskFull
        # The second operand catches the first such response, before which the series does not exist.
        expr: >-
          count(increase(folioscope_requests_total{status="507"}[10m]) > 0
          or (folioscope_requests_total{status="507"} unless folioscope_requests_total{status="507"} offset 10m)) > 0
        labels: { severity: critical }
        annotations:
          summary: Requests were refused because a disk is full.

      - alert: FolioscopeRequestsFailing
        expr: >-
          sum by (route) (rate(folioscope_requests_total{status=~"5..",route!="/readyz"}[5m]))
          / sum by (route) (rate(folioscope_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 5% of requests to {{ $labels.route }} fail. If that is only /ask, look at the reader."

      - alert: FolioscopeQuestionsWaiting
        expr: max(folioscope_jobs{queue="ask"}) > 2 * max(folioscope_worker_slots{queue="ask"} > 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More questions wait than are being answered. Add ask workers, or readers.

      - alert: FolioscopeSearchSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(folioscope_request_seconds_bucket{route="/search"}[10m]))) > 2.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: One search in twenty takes over 2.5 s.

      - alert: FolioscopeIngestStalled
        expr: >-
          max by (queue) (folioscope_jobs{queue=~"ingest|embed"}) > 0
          and max by (queue) (changes(folioscope_jobs[15m])) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The queue {{ $labels.queue }} has jobs, and their number has not changed for 15 minutes."

      - alert: FolioscopeDocumentsFailing
        expr: max(delta(folioscope_versions{state="failed"}[1h])) > 10
        labels: { severity: warning }
        annotations:
          summary: Over ten documents failed within an hour. Each has its reason in GET /documents.
