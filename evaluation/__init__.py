"""Trials, metrics and reports."""
