apiVersion: v2
name: hotspur
description: An eBPF continuous profiler, once per node
type: application
version: 0.1.0
appVersion: 0.1.0
