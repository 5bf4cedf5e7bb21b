"""Ways to fit a curve along an index, or a surface in several variables."""
