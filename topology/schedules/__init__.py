"""Schedules: cron patterns in time zones, and the ticks that they owe."""
