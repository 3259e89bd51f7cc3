"""A worker's state, restored from Kafka: document rows, decisions and the duplicate index."""
