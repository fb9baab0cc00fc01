"""What the three PyTorch targets share. Importing a module of it needs torch."""
