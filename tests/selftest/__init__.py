"""Tests of the lab and the stand-in themselves. They need no muster."""
