# The simulated GPU, and the tests that run on it.
