"""What a program's names refer to, and what its expressions read, write and depend on."""
