"""`python -m jaxsim` is the `jaxsim` command."""

from jaxsim.cli.app import main

main()
