"""Stores the rows of relations and views in RocksDB, and reads snapshots of them."""
