"""Estimators that reach θ without minimising a criterion over the link."""
