"""Deployment of exported policies without torch: inference, evaluation, flight and flight logs."""

import os

# ONNX Runtime reads this variable on import, and sends telemetry unless it is set.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

POLICY_NAME = "policy.onnx"  # the policy's file name in a run directory
