# Alerts for hotspur agents: list this file under `rule_files` in prometheus.yml.
groups:
  - name: hotspur
    rules:
      - alert: HotspurSinkPaused
        expr: hotspur_sink_state{state="paused"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The collector refuses the sink {{ $labels.sink }}. Check its URL and credentials; the agent's log has the answer.

      - alert: HotspurSinkRejecting
        expr: hotspur_sink_state{state="rejecting"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The collector takes no whole profile from the sink {{ $labels.sink }}. The agent's log has its answer.

      - alert: HotspurSinkStalled
        expr: hotspur_sink_backlog_profiles > 0 and rate(hotspur_sink_sent_bytes_total[5m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} delivers nothing. Its profiles wait until they pass max_age or the storage cap.

      - alert: HotspurSinkFallingBehind
        expr: hotspur_sink_backlog_profiles > 500 and deriv(hotspur_sink_backlog_profiles[15m]) > 0
          and rate(hotspur_sink_sent_bytes_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} delivers more slowly than profiles are made. Raise the collector's limits, or interval.

      - alert: HotspurSinkDroppingProfiles
        expr: increase(hotspur_sink_profiles_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The sink {{ $labels.sink }} gave up profiles ({{ $labels.reason }}).

      - alert: HotspurStorageUnwritable
        expr: hotspur_storage_memory_bytes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Profiles are kept only in memory. Free some space, or lower storage.max_size.

      - alert: HotspurProfilesNotStored
        expr: increase(hotspur_profiles_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Profiles never reached the disk ({{ $labels.reason }}).

      - alert: HotspurLosingSamples
        expr: sum without (reason) (rate(hotspur_samples_lost_total[5m]))
          > 0.01 * sum without (stack) (rate(hotspur_samples_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the {{ $labels.event }} samples are lost. Lower the frequency, or give the agent more CPU.

      - alert: HotspurShortOfMemory
        expr: sum without (detail) (rate(hotspur_memory_shed_total{detail!="caches"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Profiles lack detail for want of memory. Raise memory_limit, and the container's limit with it.
