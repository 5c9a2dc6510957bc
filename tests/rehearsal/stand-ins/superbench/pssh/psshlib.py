"""SuperBench takes this package from git."""
