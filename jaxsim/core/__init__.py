"""What everything stands on: arrays, whitening, algebra, loops, devices and statuses."""
