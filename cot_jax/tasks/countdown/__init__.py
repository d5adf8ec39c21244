"""Countdown: reach a target by arithmetic on given numbers."""
