# The daemons that prometheus-fleet.yml scrapes. Have your inventory write this file.
- targets: ["hub.example.org:9786"]
  labels: {role: hub}
- targets: ["npu-001.example.org:9786", "npu-002.example.org:9786"]
  labels: {role: host}
