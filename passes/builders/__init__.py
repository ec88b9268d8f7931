"""Builders of the IR inside a launch, which the passes and the schedules share."""
