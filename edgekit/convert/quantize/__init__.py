"""The one quantizer: it decides precision once, as Q/DQ nodes, under a target's rules."""
