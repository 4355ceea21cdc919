"""Starting the Prefect server and the Dask cluster."""
