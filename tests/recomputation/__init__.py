"""Holds random views under random changes against an oracle that recomputes them, and imports nothing of Demaq's."""
