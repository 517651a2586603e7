"""Engines that run inside a Python process. Each `with_` module is a program, which `driving` starts."""
