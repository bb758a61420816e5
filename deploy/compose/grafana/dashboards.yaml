apiVersion: 1
providers:
  - {name: kanat, type: file, options: {path: /dashboards}}
