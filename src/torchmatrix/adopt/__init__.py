"""Sets up someone's project for torchmatrix, and checks the machine that is to run it."""
