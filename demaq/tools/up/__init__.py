"""A whole deployment on this machine, as `demaq up` runs it: a broker, the workers and a gateway."""
