"""The priors that an `Estimator` can have, each in a file of its own."""
