"""Protocall."""
