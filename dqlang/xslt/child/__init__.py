"""The program of the child processes that run stylesheets."""
