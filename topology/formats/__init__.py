"""Defines all that Demaq stores, and upgrades what earlier formats have stored.

It holds definitions and codecs, and no logic. The one format that is defined elsewhere is the text of `qs:pack`, in
`dqlang.functions.packing`, since the language may not import this package.
"""
