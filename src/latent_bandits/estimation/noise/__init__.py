"""The noise models that an `Estimator` can have: what is left once the effects are taken off."""
