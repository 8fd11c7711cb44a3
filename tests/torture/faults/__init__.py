"""The faults. Each finds every host serving, and may leave them in any state."""
