"""`fn:transform`. Stylesheets run in child processes, which can be killed and can open neither a file nor a socket."""
