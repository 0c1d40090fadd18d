"""Faults: kills at seeded points, full disks, damaged files and bad networks."""
