"""Tests of the model itself: whether one index is enough, and whether a known link would do."""
