"""Fine-tuning, as a vendor might do it."""
