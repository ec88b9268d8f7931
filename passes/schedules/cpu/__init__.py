"""The schedule for CPUs, which packs blocks into panels."""
