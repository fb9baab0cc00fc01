"""What runs on the board. Python 3.6 and newer."""
