"""The parts of scripts/torture: one module for each section, and what they share."""
