apiVersion: v2
name: stream-gate
description: A streaming quality gate for documents on their way to an index
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
