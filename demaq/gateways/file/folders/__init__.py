"""The folders that `file` queues read and write: local ones, and those on SFTP servers."""
