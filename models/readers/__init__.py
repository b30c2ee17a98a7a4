"""One reader for each file format. `models.loading.load` picks among them."""
