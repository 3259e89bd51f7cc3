apiVersion: 1
providers:
  - name: stream-gate
    type: file
    options: {path: /etc/grafana/dashboards}
