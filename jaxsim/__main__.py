"""`python -m jaxsim` is the `jaxsim` command."""

from jaxsim.frontend.cli import main

main()
