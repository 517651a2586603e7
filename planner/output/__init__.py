"""Shows a plan to people: as tables, as a picture, or with an explanation."""
