"""The clients of the embedded log: one for an application that runs in this process, one for a stopped data folder."""
