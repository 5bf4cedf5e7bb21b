"""The model's index and loss, and the objective that they make with a spline link."""
