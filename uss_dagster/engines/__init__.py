"""The engines that run plans, behind one protocol."""
