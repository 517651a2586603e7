"""The semantic pass: name resolution, the effect analysis and the static errors. `model.analyze` runs all of it."""
