"""The arguments and options that several subcommands share, and the values that they stand for."""
