"""The model file, and inference for each of its models."""
