"""Precedents, their indices, aggregation, calibration and the classifier."""
