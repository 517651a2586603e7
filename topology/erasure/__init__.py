"""What clients, tasks and migrations share about erasing messages."""
