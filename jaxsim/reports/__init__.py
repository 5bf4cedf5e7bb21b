"""Summaries, tables and pictures, from plain values."""
