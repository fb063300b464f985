"""Encoders, which turn text into vectors."""

import os

# Before these libraries load. ONNX Runtime otherwise reports each process to its maker, with an id
# for the machine, and its own call to turn that off comes too late.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
