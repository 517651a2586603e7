"""Lets the work of a waiting caller go ahead of a large job, where that changes no result."""
