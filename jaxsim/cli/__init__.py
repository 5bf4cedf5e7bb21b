"""The `jaxsim` command, and the files that it reads and writes."""
