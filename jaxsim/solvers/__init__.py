"""Starts, steps and stopping: what minimises the objective."""
