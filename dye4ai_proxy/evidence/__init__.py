"""Evidence bundles: export, the offline verifier, and a neutral party's re-run."""
