"""Run folders: the Parquet datasets and the manifest."""
