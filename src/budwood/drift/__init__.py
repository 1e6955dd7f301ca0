"""Alarms that tell a lasting change from an odd frame."""
