# The minimum values needed to install.
image: {repository: registry.example.com/stream-gate}
kafka: {brokers: ["kafka:9092"]}
policy: {existingConfigMap: approved-policy}
