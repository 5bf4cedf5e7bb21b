"""Finding the direction and the bandwidth: starts, Newton steps and the optax loop."""
