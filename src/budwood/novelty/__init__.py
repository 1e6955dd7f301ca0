"""Scores of how strange an image is, and their calibration."""
