"""The embedded log runs an application in one process, on a data folder."""
