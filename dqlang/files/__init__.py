"""Finds and reads the files that an application names: schemas, rule sets, stylesheets and library modules."""
