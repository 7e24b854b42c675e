"""The command line. `main` lists the commands, and each is imported only when it is used."""
