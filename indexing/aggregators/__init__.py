"""Aggregators turn an order's neighbours into evidence for each protocol."""
