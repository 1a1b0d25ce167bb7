"""Lanes as they are stored: their consumers, attempts, dead letters and results."""
