"""ROCm ships this module as files, and not as a wheel."""
