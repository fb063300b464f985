"""The local stack, the demo and the container image."""
