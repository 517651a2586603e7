"""Defines all that Demaq stores, and upgrades what earlier formats have stored."""
