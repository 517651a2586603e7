"""The output of the subcommands: results, tables and logs."""
