"""PyTorch models. Importing these modules needs torch."""
