"""Splits and metrics, over arrays."""
